"""Let a chat request's messages be read more than once."""

from collections.abc import Iterable, Iterator

from hermes_xml.protocol.routes import Json


def materialize(messages: Iterable[Json]) -> None:
    """Pydantic leaves a list of parts as an iterator. This works in place, as vLLM may store these very messages."""
    for message in messages:
        message.update({key: list(value) for key, value in message.items() if isinstance(value, Iterator)})
