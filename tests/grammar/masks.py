"""Real xgrammar matchers over a vocabulary of bytes, and small tools to try them on."""

from functools import lru_cache

import xgrammar

from hermes_xml.grammar import Turn, read_tools, render_call
from hermes_xml.logits import build_mask

END = 256
BYTES = xgrammar.TokenizerInfo([bytes([byte]) for byte in range(256)] + [b"<end>"], stop_token_ids=[END])


def tool(name="t", required=(), strict=False, **properties):
    return with_schema({"type": "object", "properties": properties, "required": list(required)}, name, strict)


def with_schema(schema, name="t", strict=False):
    return {"type": "function", "function": {"name": name, "parameters": schema, "strict": strict}}


@lru_cache(maxsize=64)
def _compile(ebnf):
    return xgrammar.GrammarCompiler(BYTES, max_threads=1).compile_grammar(ebnf)


def matcher_for(mask):
    return xgrammar.GrammarMatcher(_compile(mask.ebnf))


class Masked:
    def __init__(self, *tools, answer=None, level="schema", **turn):
        self.tools = list(tools)
        self.mask = build_mask(read_tools(tools), Turn(level=level, **turn), answer)
        self.relaxed = {(item.path, item.keyword) for item in self.mask.relaxed}

    def matcher(self):
        return matcher_for(self.mask)

    def begins(self, text):
        return all(map(self.matcher().accept_token, text.encode()))

    def takes(self, text):
        return all(map(self.matcher().accept_token, [*text.encode(), END]))

    def takes_call(self, arguments, name="t"):
        return self.takes(render_call(name, arguments))
