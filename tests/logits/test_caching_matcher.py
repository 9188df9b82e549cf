"""Whatever the grammar, the caching matcher gives the masks and verdicts of xgrammar's own."""

import functools
import random

import pytest
import torch
import xgrammar

from hermes_xml.grammar import Turn, read_tools, render_call
from hermes_xml.logits import build_mask
from hermes_xml.logits.caching_matcher import LAG, CachingMatcher
from tests.grammar.masks import tool

TOOL = tool("note", text={"type": "string"}, title={"type": "string", "maxLength": 70}, tags={"type": "array"})
SENTENCE = "a few plain words, and then some more of them. "
FRAGMENTS = [
    *(SENTENCE, SENTENCE, SENTENCE * 2, " " * 20, "\n" * 20, "\n", "`", "```", "\n~~~", '"', " > ", "é", "a < b"),
    *("<think>", "</think>", "</think>\n\n", "`</think>`", "<tool_call>", "<tool_response>", "`<function=", "THO="),
    *("<parameter", "\n</parameter>", "\n</parameter>\n", "diameter>\n", "\n</parameter>\n</function>\n</tool_call>"),
    *(f"<tool_call>\n<function=note>\n<parameter={key}>\n" for key in ("text", "text", "title")),
    *("function=", "THOfunction=note>\n", "\n    ", "\n> ", "<parameter=text>\n"),
    render_call("note", {"text": SENTENCE}),
]

BYTES = [bytes([byte]) for byte in range(256)]
QWEN_LIKE = [
    *BYTES,
    *b"<think> </think> <tool_call> </tool_call> <tool_response> ``` </ words".split(),
    b">\n",
    b"\n\n",
]
VOCABULARIES = {
    "bytes": BYTES,
    "like Qwen's": QWEN_LIKE,
    # Such a token can complete a tag whose start has no "<", so the mask depends on plain text too.
    "whole tags": [*QWEN_LIKE, b"<parameter", b"<parameter=", b"</parameter>"],
}
TURNS = {
    "reasoning": Turn(level="form", reasoning="open", needs_answer=True),
    "optional reasoning": Turn(level="form", reasoning="optional"),
    "one call": Turn(level="form", reasoning="closed", max_calls=1),
    "required": Turn(level="form", reasoning="open", required=True),
    "types": Turn(level="types", reasoning="closed"),
    "schema": Turn(level="schema", reasoning="open", needs_answer=True),
    "response format": Turn(level="form", reasoning="closed"),
}


class Pair:
    """Both matchers, told the same tokens and compared at each."""

    def __init__(self, turn, vocabulary, stop_text=None):
        self.pieces = [*VOCABULARIES[vocabulary], b"", b"<end>"]
        stops = [len(self.pieces) - 1, *([self.pieces.index(stop_text)] if stop_text else [])]
        self.plain, inner = (
            xgrammar.GrammarMatcher(compiled(turn, vocabulary), override_stop_tokens=stops) for _ in range(2)
        )
        self.inner = Counting(inner)
        self.caching = CachingMatcher(self.inner, self.pieces)
        self.length = 0
        self._bitmask = xgrammar.allocate_token_bitmask(2, len(self.pieces))

    def encode(self, text):
        """The longest token first."""
        rest, tokens = text.encode(), []
        while rest:
            longer = [token for token in range(256, len(self.pieces) - 2) if rest.startswith(self.pieces[token])]
            tokens.append(max(longer, key=lambda token: len(self.pieces[token]), default=rest[0]))
            rest = rest[len(self.pieces[tokens[-1]]) :]
        return tokens

    def write(self, tokens):
        """Up to the first token that is refused. Returns how many were accepted."""
        start = self.length
        for token in tokens:
            if self.plain.is_terminated():
                break
            self.plain.fill_next_token_bitmask(self._bitmask, 0)
            self.caching.fill_next_token_bitmask(self._bitmask, 1)
            assert torch.equal(*self._bitmask)
            is_accepted = self.plain.accept_token(token)
            assert self.caching.accept_token(token) == is_accepted
            assert self.caching.has_ended == self.plain.is_terminated()
            if not is_accepted:
                break
            self.length += 1
        return self.length - start

    def rollback(self, count):
        self.plain.rollback(count)
        self.caching.rollback(count)
        self.length -= count


class Counting:
    """xgrammar's matcher, with a count of its masks and tokens."""

    def __init__(self, matcher):
        self.masks = self.tokens = 0
        self._matcher = matcher

    def fill_next_token_bitmask(self, *args):
        self.masks += 1
        return self._matcher.fill_next_token_bitmask(*args)

    def accept_token(self, token):
        self.tokens += 1
        return self._matcher.accept_token(token)

    def __getattr__(self, name):
        return getattr(self._matcher, name)


@functools.cache
def compiled(turn, vocabulary):
    pieces = [*VOCABULARIES[vocabulary], b"", b"<end>"]
    answer = r"root ::= [\x00-\U0010ffff]{30,90}" if turn == "response format" else None
    ebnf = build_mask(read_tools([TOOL]), TURNS[turn], answer, special_tokens=()).ebnf
    info = xgrammar.TokenizerInfo(pieces, stop_token_ids=[len(pieces) - 1])
    return xgrammar.GrammarCompiler(info, max_threads=1).compile_grammar(ebnf)


def walk(pair, chance):
    for _ in range(12):
        drafts = [*pair.encode("".join(chance.choices(FRAGMENTS, k=2)))[:15], len(pair.pieces) - 1]
        pair.rollback(pair.write(drafts))
        pair.write(pair.encode(chance.choice(FRAGMENTS)))
        if chance.random() < 0.1:  # as beam search does
            pair.rollback(chance.randint(0, pair.length))


@pytest.mark.parametrize("vocabulary", VOCABULARIES)
@pytest.mark.parametrize("turn", TURNS)
def test_random_turns_with_drafts(turn, vocabulary):
    for seed in range(12):
        walk(Pair(turn, vocabulary), random.Random(seed))


@pytest.mark.parametrize("vocabulary", VOCABULARIES)
@pytest.mark.parametrize(
    ("turn", "text"),
    [
        ("schema", f"</think><tool_call>\n<function=note>\n<parameter=title>\n{SENTENCE * 2}"),
        ("response format", SENTENCE * 3),
        ("response format", f"<tool_call>\n<function=note>\n<parameter=text>\n{SENTENCE * 3}"),
        ("reasoning", f"</think>{' ' * 40}{SENTENCE}"),
        ("types", f"{SENTENCE}>\n{SENTENCE}\n{render_call('note', {'text': SENTENCE})}{SENTENCE}\n{SENTENCE}"),
        ("one call", f"<function=note>\n<parameter=text>\nx\n</parameter>\n{SENTENCE}diameter>\n{SENTENCE}"),
    ],
    ids=["maxLength", "counted answer", "answer or call", "blank answer", "tags that begin a line", "after a closer"],
)
def test_where_plain_text_does_change_the_mask(turn, text, vocabulary):
    pair = Pair(turn, vocabulary)
    assert pair.write(pair.encode(text)) > len(SENTENCE)


def test_a_stop_token_that_is_plain_text_ends_the_turn():
    pair = Pair("one call", "like Qwen's", stop_text=b".")
    pair.write(pair.encode(SENTENCE * 2))
    assert pair.caching.has_ended and pair.inner.masks < 5


@pytest.mark.parametrize(
    "lead", ["", "</think>\n\nSo", "</think><tool_call>\n<function=note>\n<parameter=text>\n"], ids=str.strip
)
def test_free_text_is_masked_once_and_its_drafts_never_reach_the_grammar(lead):
    pair = Pair("reasoning", "like Qwen's")
    pair.write(pair.encode(lead + SENTENCE * 2))
    masks, tokens, text = pair.inner.masks, pair.inner.tokens, pair.encode(SENTENCE * 3)
    for token in text:
        pair.rollback(pair.write(text[:15]))
        assert pair.write([token])
    assert pair.inner.masks == masks
    assert len(text) - LAG <= pair.inner.tokens - tokens <= len(text) + LAG
