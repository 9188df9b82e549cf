"""Find a loop that no mask has ended, in text that comes with no tokens."""

import re
from zlib import crc32

from hermes_xml.logits.loops import LoopDetector

LOOP_MEANING = "The model repeats itself up to the end of the output, so a higher `max_tokens` will not help."
LOOP_REMEDY = (
    "Check the sampling settings against the model's card. The mask ends such a loop in a request with tools, "
    "unless the level is `off`, `HERMES_XML_CLOSE_LOOPS` is 0, or the limit comes first."
)

_WORD = re.compile(r"\w{1,8}|\S")
"""About one token."""
_WINDOW = 512
"""Shorter than the mask's, as nothing is cut on this verdict."""


def ends_in_loop(text: str) -> bool:
    words = [crc32(word.encode(errors="replace")) >> 1 for word in _WORD.findall(text)]
    return LoopDetector(_WINDOW).loops_with(0, words)
