"""The notes that stand in a prompt for what the model does not get. The client is told of them too."""

import re
from collections.abc import Iterable

from hermes_xml.protocol.routes import Json, text_of

_NOTE = re.compile(r"\[(Left out, as this (?:model cannot read it|server takes only the newest): [\w ]{1,80})\]")
_DATA_URL = re.compile(r"data:[\w/.+-]*;base64,")


def unreadable(what: str) -> str:
    return f"[Left out, as this model cannot read it: {what}]"


def unless_binary(text: str) -> str:
    return unreadable("a file") if _DATA_URL.match(text) else text


def surplus(what: str) -> str:
    return f"[Left out, as this server takes only the newest: {what}]"


def notes_in(messages: Iterable[Json]) -> tuple[str, ...]:
    """Each kind of note once."""
    texts = (text_of(message.get("content")) for message in messages)
    return tuple(dict.fromkeys(note for text in texts for note in _NOTE.findall(text)))
