"""The grammar that a person reads, in both its forms, against the mask."""

import random
import re

import lark
import pytest
import xgrammar
from hypothesis import given

from hermes_xml.grammar import Turn, read_tools, render_call, specialise
from hermes_xml.grammar.format.markup import SPECIAL_TOKEN_PREFIXES
from hermes_xml.grammar.rules.free_text import free_texts
from hermes_xml.grammar.rules.listing import standalone_grammar
from hermes_xml.logits import Mask
from hermes_xml.logits.free_text import free_text_rules
from hermes_xml.logits.mask import to_ebnf
from tests.grammar.masks import Masked, tool, with_schema
from tests.grammar.samples import FRAGMENTS, seeded, valid_calls

STR, INT = {"type": "string"}, {"type": "integer"}
EXCLUDED = sorted(
    {text for free in free_texts(SPECIAL_TOKEN_PREFIXES, True, markup_only=False).values() for text in free.excludes}
)
PIECES = [*FRAGMENTS, *EXCLUDED, *(text[:-1] for text in EXCLUDED), "\n</parameter>\n", "0", "e1", "-", ", "]


class Readers:
    """One request's grammar as the mask, as xgrammar reads the listing, and as lark reads the standalone one."""

    def __init__(self, *tools, **settings):
        toolset, turn = read_tools(tools), Turn(**{"level": "schema"} | settings)
        self.masked, self.listed = Masked(*tools, **settings), Masked(*tools, **settings)
        listing = specialise(toolset, turn).lark
        named = free_text_rules(SPECIAL_TOKEN_PREFIXES, turn.reasoning != "closed", turn.markup_only)
        self.listed.mask = Mask(to_ebnf(xgrammar.Grammar.from_lark(listing, named_grammars=named)), ())
        standalone = standalone_grammar(toolset, turn).lark
        self.parser = lark.Lark(standalone, lexer="dynamic_complete")

    def agreed_verdict(self, text):
        try:
            parses = self.parser.parse(text) is not None
        except lark.UnexpectedInput:
            parses = False
        assert self.masked.takes(text) == self.listed.takes(text) == parses, text
        return parses


def mutated(text, rng):
    start = rng.randrange(len(text) + 1)
    return text[:start] + rng.choice(["", rng.choice(PIECES)]) + text[start + rng.choice([0, 0, 1, 13]) :]


@seeded(6)
@given(sample=valid_calls())
def test_lark_and_xgrammar_agree_on_generated_calls(sample):
    schema, arguments = sample
    readers, text = Readers(with_schema(schema), required=True, max_calls=1), render_call("t", arguments)
    assert readers.agreed_verdict(text)
    rng = random.Random(text)
    for _ in range(5):
        readers.agreed_verdict(mutated(text, rng))


CALL = render_call("t", {"s": "a", "n": 1})
TURNS = [
    ({"level": "types", "max_calls": 2}, f"So.\n{CALL}"),
    ({"level": "form", "reasoning": "optional", "needs_answer": True}, f"<think>Hm.</think>\n{CALL}"),
    ({"reasoning": "open", "budgeted": True, "required": True}, f"Hm.</think>{CALL}"),
]


@pytest.mark.parametrize(("settings", "text"), TURNS)
def test_lark_and_xgrammar_agree_on_generated_turns(settings, text):
    readers, rng = Readers(tool(required=["s"], s=STR, n=INT), **settings), random.Random(0)
    samples = [mutated(text, rng) for _ in range(20)] + ["".join(rng.choices(PIECES, k=3)) for _ in range(30)]
    assert readers.agreed_verdict(text)
    assert {readers.agreed_verdict(sample) for sample in samples} == {True, False}


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({"type": "number", "minimum": 0, "maximum": 1e20}, "2.5e12", "2.5e21"),
        ({"type": "array", "minItems": 3, "items": STR}, ['"\n', "é", "\\u"], ["a", "b"]),
        ({"type": "array", "items": STR | {"pattern": r"^\S$"}}, r'["\u00e9", "\ud83d\ude00"]', r'["\u00a0"]'),
        (STR | {"format": "date"}, "2024-02-29", "2023-02-29"),
        (STR | {"minLength": 1}, "a\n<b>", ""),
    ],
)
def test_each_form_of_rule_is_respelled(schema, valid, invalid):
    readers = Readers(tool(required=["v"], v=schema), required=True)
    assert [readers.agreed_verdict(render_call("t", {"v": value})) for value in (valid, invalid)] == [True, False]


def test_the_text_of_a_request_stays_text():
    words = ['a" | value //', '\\"', "\\\\", "\b'''", "/x|/", "@prose", "a{1,2}", "é\u2028start: \x85", "\0", '""']
    readers = Readers(*(tool(word, [word], **{word: {"enum": [f"{word}\n//"]}}) for word in words), required=True)
    for word in words:
        assert readers.agreed_verdict(render_call(word, {word: f"{word}\n//"}))
        assert not readers.agreed_verdict(render_call(word, {word: word}))


@pytest.mark.parametrize("make", [specialise, standalone_grammar])
def test_the_tools_come_first_and_each_group_and_name_is_explained(make):
    text = make(
        read_tools([tool("tide", a={"type": "array"}, b=STR)]), Turn(level="types", reasoning="open", budgeted=True)
    ).lark
    landmarks = ["\nfunction: ", '// The tool "tide".', "\nstart: ", "\ncall: ", "\njson: ", "// @prose is "]
    assert sorted(landmarks, key=text.index) == landmarks
    assert all(group.startswith("// ") for group in text.split("\n\n"))
    names = set(re.findall(r"^[^/].* (?:@|at_)([a-z_]+)", text, re.MULTILINE))
    assert {"prose", "json_string"} <= names <= set(re.findall(r"^// @(\w+) is ", text, re.MULTILINE))
