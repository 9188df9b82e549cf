"""Fuzz the parser for exceptions, hangs and streaming mismatches. It is not part of `make test`.

.venv/bin/uv pip install --python .venv/bin/python atheris
.venv/bin/python -m tests.fuzz.fuzz_parser -max_total_time=600 -timeout=5 -max_len=300
"""

import sys

import atheris

with atheris.instrument_imports(include=["hermes_xml.parsing"]):
    from hermes_xml.grammar import read_tools
    from hermes_xml.parsing import parse

from tests.grammar.masks import tool
from tests.parsing.reading import codes, gist, stream
from tests.parsing.soup import FILE, SOUP

# A call with no head is read only where there is one tool, and a name in a parameter's tag where there are more.
TOOLSETS = read_tools([FILE]), read_tools([FILE, tool("body")])
assert len(SOUP) <= 128, "a high byte could not reach each piece"


def one_input(data):
    if not data:
        return
    # High bytes stand for whole pieces of markup, which mutation alone would seldom reach.
    text = "".join(chr(byte) if byte < 128 else SOUP[(byte - 128) % len(SOUP)] for byte in data[1:])
    cut, step = bool(data[0] & 1), 1 + (data[0] >> 4)
    toolset = TOOLSETS[data[0] >> 3 & 1]
    reasoning = ("closed", "closed", "open", "optional")[data[0] >> 1 & 3]
    reply = parse(text, toolset, cut=cut, reasoning=reasoning)
    assert "internal_error" not in codes(reply), repr(text)
    pieces = [text[start : start + step] for start in range(0, len(text), step)]
    assert gist(stream(pieces, toolset, cut, reasoning=reasoning)) == gist(reply), repr((text, data[0]))


if __name__ == "__main__":
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
