"""Lower a request's Lark to the EBNF that xgrammar, and so vLLM, compiles."""

import re
import threading
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cache

import xgrammar
from cachetools import LRUCache

from hermes_xml.grammar import Relaxed, ToolError, Toolset, Turn
from hermes_xml.grammar.format.lark_files import source
from hermes_xml.grammar.format.markup import SPECIAL_TOKEN_PREFIXES
from hermes_xml.grammar.format.tags import THINK
from hermes_xml.grammar.rules.lark_text import literal
from hermes_xml.grammar.rules.request import request_rules, tools_with_rules
from hermes_xml.logits.free_text import free_text_rules

_CACHE_CHARS = 64_000_000
_CACHE_ENTRIES = 256


@dataclass(frozen=True)
class Mask:
    """A turn's grammar. It covers the reasoning too, so it applies from the first token."""

    ebnf: str
    relaxed: tuple[Relaxed, ...]
    cached: bool = False


_masks: LRUCache[Hashable, Mask] = LRUCache(
    _CACHE_CHARS, getsizeof=lambda mask: min(_CACHE_CHARS, max(len(mask.ebnf), _CACHE_CHARS // _CACHE_ENTRIES))
)
_lock = threading.Lock()


def build_mask(
    toolset: Toolset,
    turn: Turn,
    answer: str | None = None,
    *,
    special_tokens: Iterable[str] | None = None,
    cost_limit: bool = True,
) -> Mask:
    """The grammar for `turn`. `answer` is EBNF that a reply with no call must fit.

    `special_tokens` are texts to keep out of values: none if the engine hides those tokens, and Qwen's by default.
    With `cost_limit`, tools that would take too long to compile are relaxed.
    """
    kept_out = SPECIAL_TOKEN_PREFIXES if special_tokens is None else tuple(special_tokens)
    key = _tools_key(toolset, turn), turn, answer, kept_out, cost_limit
    with _lock:
        if key in _masks:
            return _masks[key]
    rules = request_rules(
        toolset, turn, formatted_answer=answer is not None, counts_characters=counts_characters(), cost_limit=cost_limit
    )
    named = free_text_rules(kept_out, turn.reasoning != "closed", turn.markup_only) | (
        {} if answer is None else {"answer": xgrammar.Grammar.from_ebnf(answer)}
    )
    try:
        grammar = xgrammar.Grammar.from_lark(source(rules.bodies), named_grammars=named)
        mask = Mask(to_ebnf(grammar), rules.functions.relaxed)
    except RuntimeError as error:
        raise ToolError(f"xgrammar cannot read the grammar for these tools: {error!s:.300}") from error
    if not toolset.timed_out:  # one request's slow moment must not loosen the next one's mask
        with _lock:
            _masks[key] = replace(mask, cached=True)
    return mask


def _tools_key(toolset: Toolset, turn: Turn) -> str:
    """Toolsets with the same key have the same grammar."""
    if not turn.markup_only:
        return toolset.digest
    return repr([(tool.name, tool.schema) for tool in tools_with_rules(toolset, turn)])


def to_ebnf(grammar: xgrammar.Grammar) -> str:
    # xgrammar prints "éa" as "\xe9a", and reads that back as one character.
    return re.sub(r"\\(?:x([0-9a-f]{2})|\\)", lambda m: rf"\u00{m[1]}" if m[1] else m[0], str(grammar))


@cache
def counts_characters() -> bool:
    """Whether xgrammar keeps a run of characters as a count. Older ones unroll it, for seconds on a real vocabulary."""
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo(["a"]), max_threads=1)
    return str(compiler.compile_grammar('root ::= [^<]{0,64} "<"').grammar).count("::=") < 16


def after_reasoning(answer: str) -> str:
    """EBNF for a turn that starts inside `<think>` and makes no call. `answer` is EBNF for what follows that."""
    rules = f"start: @unmasked_thought {literal(THINK.close)} /\\n{{0,3}}/ @answer\n"
    named = free_text_rules((), reasons=True, markup_only=True) | {"answer": xgrammar.Grammar.from_ebnf(answer)}
    return to_ebnf(xgrammar.Grammar.from_lark(rules, named_grammars=named))
