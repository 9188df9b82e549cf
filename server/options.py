"""The server's settings, from its environment, and a request's changes to them, from `vllm_xargs`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace

from hermes_xml.grammar import LEVELS, Level
from hermes_xml.grammar.format.turn import DEFAULT_MAX_CALLS
from hermes_xml.server.plan import TICKET

_CONSTRAIN = "hermes_xml_constrain"
_WHOLE_CALLS = "hermes_xml_whole_calls"
_SWITCH = {"1": True, "true": True, "0": False, "false": False}


@dataclass(frozen=True)
class Options:
    level: Level = "types"
    max_calls: int = DEFAULT_MAX_CALLS
    whole_calls: bool = False
    log_values: bool = False

    @classmethod
    def from_environment(cls, default_level: Level = "types") -> "Options":
        def setting(name: str, default: object) -> tuple[str, object]:
            return name, os.environ.get(name) or default

        return cls(
            level=_level(*setting("HERMES_XML_CONSTRAIN", default_level)),
            max_calls=_count(*setting("HERMES_XML_MAX_CALLS", DEFAULT_MAX_CALLS)),
            whole_calls=_switch(*setting("HERMES_XML_WHOLE_CALLS", False)),
            log_values=_switch(*setting("HERMES_XML_LOG_VALUES", False)),
        )

    def for_request(self, xargs: Mapping[str, object] | None) -> "Options":
        options = self
        for name, value in (xargs or {}).items():
            if name == _CONSTRAIN:
                options = replace(options, level=_level(name, value))
            elif name == _WHOLE_CALLS:
                options = replace(options, whole_calls=_switch(name, value))
            elif name.startswith("hermes_xml") and name != TICKET:
                raise ValueError(f"vllm_xargs has no option {name!r:.80}: use {_CONSTRAIN} or {_WHOLE_CALLS}")
        return options


def _level(name: str, value: object) -> Level:
    for level in LEVELS:
        if value == level:
            return level
    raise ValueError(f"{name} must be one of {', '.join(LEVELS)}, not {value!r:.80}")


def _switch(name: str, value: object) -> bool:
    try:
        return _SWITCH[str(value).lower()]
    except KeyError:
        raise ValueError(f"{name} must be one of {', '.join(_SWITCH)}, not {value!r:.80}") from None


def _count(name: str, value: object) -> int:
    if not str(value).isdecimal() or int(str(value)) < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {value!r:.80}")
    return int(str(value))
