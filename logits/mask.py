"""Lower a request's Lark to the EBNF that xgrammar, and so vLLM, compiles."""

import json
import re
import threading
from dataclasses import dataclass, replace
from functools import cache

import xgrammar
from cachetools import LRUCache

from hermes_xml.grammar import Relaxed, ToolError, Toolset, Turn, specialise
from hermes_xml.grammar.format.markup import PROSE_EXCLUDES, SPECIAL_TOKEN_PREFIXES, THINK_CLOSE, VALUE_EXCLUDES

_CACHE_CHARS = 64_000_000
_CACHE_ENTRIES = 256

# The rest of a JSON string. Lark cannot state the lookahead, without which each token costs five times as much.
# No special token can stand in it: "<|" and lower-case letters are not followed by "_" or "|". Each rule loops on
# itself, which xgrammar compiles quickly, so "|" is guarded by what precedes it.
_JSON_STRING = r"""
root ::= chars | "|" root
chars ::= [^"\\|\0-\x1f] chars | [^"\\<|\0-\x1f] "|" root | "<|" word | "\"" | "\\" escape (=[ \n,:}\]])
word ::= [ a-z] word | " " chars | [!#-[\]^`{}~] chars | "\"" | "\\" escape
escape ::= ["\\/bfnrt] root | "u" [0-9a-fA-F] [0-9a-fA-F] [0-9a-fA-F] [0-9a-fA-F] root
"""


@dataclass(frozen=True)
class Mask:
    """A turn's grammar. It covers the reasoning too, so it applies from the first token."""

    ebnf: str
    relaxed: tuple[Relaxed, ...]
    cached: bool = False


_masks: LRUCache[tuple[str, Turn, str | None], Mask] = LRUCache(
    _CACHE_CHARS, getsizeof=lambda mask: min(_CACHE_CHARS, max(len(mask.ebnf), _CACHE_CHARS // _CACHE_ENTRIES))
)
_lock = threading.Lock()


def build_mask(toolset: Toolset, turn: Turn, answer: str | None = None) -> Mask:
    """The grammar for `turn`. `answer` is EBNF that a reply with no call must fit."""
    key = toolset.digest, turn, answer
    with _lock:
        if key in _masks:
            return _masks[key]
    grammar = specialise(toolset, turn, formatted_answer=answer is not None, counts_characters=counts_characters())
    named = _free_text() | ({} if answer is None else {"answer": xgrammar.Grammar.from_ebnf(answer)})
    try:
        mask = Mask(to_ebnf(xgrammar.Grammar.from_lark(grammar.lark, named_grammars=named)), grammar.relaxed)
    except RuntimeError as error:
        raise ToolError(f"xgrammar cannot read the grammar for these tools: {error!s:.300}") from error
    with _lock:
        _masks[key] = replace(mask, cached=True)
    return mask


def to_ebnf(grammar: xgrammar.Grammar) -> str:
    # xgrammar prints "éa" as "\xe9a", and reads that back as one character.
    return re.sub(r"\\(?:x([0-9a-f]{2})|\\)", lambda m: rf"\u00{m[1]}" if m[1] else m[0], str(grammar))


@cache
def _free_text() -> dict[str, xgrammar.Grammar]:
    """The rules that mask.lark and strings.py name with `@`. Free text is fast only as a TagDispatch."""

    def until(*excludes: str) -> xgrammar.Grammar:
        listed = ", ".join(map(json.dumps, excludes))
        return xgrammar.Grammar.from_ebnf(f"root ::= TagDispatch(loop_after_dispatch=false, excludes=({listed}))")

    return {
        "prose": until(*PROSE_EXCLUDES, "\n</param", "```"),
        "short_code": until("```"),
        "long_code": until("````"),
        "thought": until(*PROSE_EXCLUDES, "\n</param", THINK_CLOSE),
        "value": until(*VALUE_EXCLUDES, *SPECIAL_TOKEN_PREFIXES),
        "after_bracket": until(*VALUE_EXCLUDES, *SPECIAL_TOKEN_PREFIXES, "/parameter>\n"),
        "json_string": xgrammar.Grammar.from_ebnf(_JSON_STRING),
    }


@cache
def counts_characters() -> bool:
    """Whether xgrammar keeps a run of characters as a count. Older ones unroll it, for seconds on a real vocabulary."""
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo(["a"]), max_threads=1)
    return str(compiler.compile_grammar('root ::= [^<]{0,64} "<"').grammar).count("::=") < 16
