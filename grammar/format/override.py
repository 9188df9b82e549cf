"""A place where the mask forbade the model's top token. The sampler finds it; the parser says what it changed."""

from typing import NamedTuple


class Override(NamedTuple):
    offset: int
    """Where the token that was written instead begins, in characters of the output."""
    wanted: str
    """The text of the model's top token, which the mask forbade. It is empty for a stop token."""
