"""Spoil a call that the mask has steered, so that no client can run it.

As for a cut call, each key gets a value that cannot fit, and in a stream that last value wins. But the text is whole
JSON: a client then answers with an error and goes on, and brings the notice back in its history, for the model to read.

    {"room": {"error": "This call was not run. …"}, "on": {"error": "not run"}, "hermes_xml_refused": "This call …"}
"""

import json
from contextlib import suppress
from typing import NamedTuple

from hermes_xml.parsing.call import Call
from hermes_xml.parsing.causes import Finding
from hermes_xml.parsing.cut_ending import spoilable_keys, unfit_value

REFUSED_KEY = "hermes_xml_refused"
NOT_RUN = "This call was not run."

_MOST_EXPLAINED = 5
_RETRY = "Write the call again if that allows what you meant. Otherwise say what you cannot do."


class RefusedCall(NamedTuple):
    name: str
    arguments: str


def refuse(call: Call, reasons: list[Finding]) -> RefusedCall:
    keys = spoilable_keys(call.given, call.signature)
    notice = " ".join([NOT_RUN, *map(_explain, reasons[:_MOST_EXPLAINED]), _RETRY])
    # Some clients keep only declared keys, or show the model only the value that they rejected.
    blamed = {reason.key for reason in reasons} & set(keys) or set(keys[:1])
    spoiled = {key: unfit_value(key, call.signature, notice if key in blamed else "not run") for key in keys}
    name = REFUSED_KEY if call.is_stopped_only_by_name else call.name
    return RefusedCall(name, json.dumps(spoiled | {REFUSED_KEY: notice}))


def notice_in(arguments: object) -> str | None:
    """Why the call with these arguments was refused, if it was."""
    if isinstance(arguments, str) and REFUSED_KEY in arguments:
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            return str(json.loads(arguments)[REFUSED_KEY])
    return None


def _explain(reason: Finding) -> str:
    if reason.code == "steered_value":
        return f"The value that you began for `{reason.key}` is not allowed: it must be {reason.expected}."
    if reason.code == "steered_key":
        return f"A name or a key did not fit the tools, which need {reason.expected}."
    return "It came after a call that was not run, and may depend on that."
