"""The mask, the reference parser and the streaming parser against each other, on generated samples."""

import itertools
import json
import re
from decimal import Decimal

import jsonschema
import pytest
import xgrammar
from hypothesis import assume, given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from hermes_xml.grammar import FormatError, parse_strict, render_call
from hermes_xml.grammar.limits import USUAL_PATTERN
from hermes_xml.grammar.rules.lark_text import contains
from hermes_xml.grammar.rules.number_bounds import spellings
from hermes_xml.grammar.rules.pattern_automata import attempt
from hermes_xml.grammar.schema.shapes import Bound, Number
from tests.grammar.masks import BYTES, Masked, tool, with_schema
from tests.grammar.samples import FRAGMENTS, PARAMETERS, seeded, valid_calls
from tests.parsing.reading import calls, read


class Vocabulary:
    def __init__(self, info, encode):
        self.info, self.encode = info, encode
        self.end = info.stop_token_ids[0]
        self.pieces = info.decoded_vocab
        self._compiler = xgrammar.GrammarCompiler(info, max_threads=1)

    def matcher(self, masked):
        return xgrammar.GrammarMatcher(self._compiler.compile_grammar(masked.mask.ebnf))


@pytest.fixture(scope="module", params=["bytes", "SmolLM2"])
def vocabulary(request):
    if request.param == "bytes":
        return Vocabulary(BYTES, lambda text: list(text.encode()))
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    info = xgrammar.TokenizerInfo.from_huggingface(tokenizer)
    return Vocabulary(info, lambda text: tokenizer.encode(text, add_special_tokens=False))


@seeded(80)
@given(sample=valid_calls(), level=st.sampled_from(["types", "schema"]))
def test_a_valid_call_passes_and_parses_back(vocabulary, sample, level):
    schema, arguments = sample
    masked, text = Masked(with_schema(schema), level=level), render_call("t", arguments)
    tokens = vocabulary.encode(text)
    assume(b"".join(vocabulary.pieces[token] for token in tokens) == text.encode())  # SmolLM2 lacks a few bytes
    assert all(map(vocabulary.matcher(masked).accept_token, [*tokens, vocabulary.end]))
    reply = read(text, masked.tools)
    assert (calls(reply), reply.problems) == ([("t", arguments)], [])


def walk(vocabulary, matcher, random):
    """A random output under the mask; None if it runs long."""
    bitmask = xgrammar.allocate_token_bitmask(1, vocabulary.info.vocab_size)
    endings = ["\n</parameter>\n", "</function>\n</tool_call>", '"', "]", "}"]
    tokens = []
    while len(tokens) < 400:
        if matcher.accept_token(vocabulary.end):
            return b"".join(vocabulary.pieces[token] for token in tokens).decode(errors="replace")
        wish = vocabulary.encode(random.choice(endings if random.random() < 0.8 else FRAGMENTS))
        taken = list(itertools.takewhile(matcher.accept_token, wish)) if random.random() < 0.5 else []
        if len(taken) < len(wish):
            matcher.rollback(len(taken))
            matcher.fill_next_token_bitmask(bitmask)
            words = bitmask[0, : vocabulary.info.vocab_size // 32].tolist()
            word = random.choice([n for n, bits in enumerate(words) if bits])
            taken = [32 * word + random.choice([bit for bit in range(32) if words[word] >> bit & 1])]
            assert matcher.accept_token(taken[0])
        tokens += taken
    return None


@seeded(100)
@given(sample=PARAMETERS, random=st.randoms(use_true_random=True))
def test_a_walk_under_the_mask_ends_in_a_valid_call(vocabulary, sample, random):
    masked = Masked(with_schema(sample[0]), required=True, max_calls=1)
    assume(all(keyword == "properties" for _, keyword in masked.relaxed))
    text = walk(vocabulary, vocabulary.matcher(masked), random)
    assume(text is not None)
    reply = read(text, masked.tools)
    (call,) = reply.calls or reply.refused
    jsonschema.validate(json.loads(call.arguments), sample[0])
    if reply.refused:  # The mask lets a large tool repeat a key, and a string lack its closer.
        codes = {problem.code for problem in reply.problems}
        assert call.cause == "doubtful_call" and codes & {"repeated_key", "missing_closer"}


STRINGS = tool(**{key: {"type": "string"} for key in "ab"})


@seeded(400)
@given(data=st.data())
def test_the_three_readers_agree(data):
    text = "So.\n" + render_call("t", {"a": "one", "b": "two\nlines"}) + "\nDone."
    for _ in range(data.draw(st.integers(0, 2))):
        start = data.draw(st.integers(4, len(text) - 6))
        inserted = data.draw(st.sampled_from(["", *(f for f in FRAGMENTS if "`" not in f)]))
        text = text[:start] + inserted + text[start + data.draw(st.sampled_from([0, 1, 2, 13])) :]
    masked, reply = Masked(STRINGS), read(text, [STRINGS])
    try:
        strict = [(call.name, call.parameters) for call in parse_strict(text)]
    except FormatError:
        strict = []
    if strict and all(name == "t" and [k for k, _ in items] in (["a", "b"], ["a"]) for name, items in strict):
        assert masked.takes(text)
        if not reply.problems:  # text that is also drift is repaired, and reported
            assert calls(reply) == [(name, dict(items)) for name, items in strict]
    elif masked.takes(text) and reply.calls:
        assert reply.problems, "what is not strict is reported"
    if reply.calls and not reply.problems and not reply.content.count("<"):
        assert calls(reply) == [(name, dict(items)) for name, items in strict]


def test_the_reference_parser_keeps_the_order_of_calls():
    text = f"{render_call('z', {})} and `<function=x>`\n{render_call('a', {'k': '', 'j': 'v'})}{render_call('m', {})}"
    assert parse_strict(text) == [("z", []), ("a", [("k", ""), ("j", "v")]), ("m", [])]


def test_the_reference_parser_points_at_the_fault():
    with pytest.raises(FormatError, match=r"line 3, column 1: expected .*<parameter=") as error:
        parse_strict("<tool_call>\n<function=t>\n<parameter a>\n")
    assert error.value.offset == 25


DECIMALS = st.decimals(-120, 120, places=2) | st.sampled_from([Decimal(n) for n in ("0", "1", "10", "100", "0.001")])
BOUNDS = st.none() | st.builds(Bound, DECIMALS, st.booleans())


@seeded(300)
@given(number=st.builds(Number, st.booleans(), BOUNDS, BOUNDS), other=DECIMALS)
def test_number_bounds_are_exact(number, other):
    expression = re.compile("|".join(spellings(number)) or "(?!)")
    low, high = number.low, number.high
    centres = [other, *(bound.value for bound in (low, high) if bound)]
    for centre, step in itertools.product(centres, ("0", "1", "-1", "1e-9", "-1e-9", "0.1", "-0.1", "900", "-900")):
        value = (Decimal(int(centre + Decimal(step))) if number.integer else centre + Decimal(step)) + 0
        fits = (not low or (value > low.value if low.exclusive else value >= low.value)) and (
            not high or (value < high.value if high.exclusive else value <= high.value)
        )
        for text in [f"{value:f}"] + [f"{value:e}"] * (not number.integer and bool(value)):
            assert bool(expression.fullmatch(text)) == fits, text
            json.loads(text)


ATOMS = st.sampled_from(["a", "b", ".", "[^a]", r"\d", "^", "$", "(a|bb)", "(ab)*", "a+", "b?", "[ab]{1,2}", "|"])


@seeded(200)
@given(pattern=st.lists(ATOMS, max_size=4).map("".join))
def test_a_pattern_automaton_matches_as_re_does(pattern):
    words = ["".join(chars) for size in range(5) for chars in itertools.product("ab1", repeat=size)]
    assume(any(re.search(pattern, word) for word in words))
    states = attempt((pattern,), 0, None, USUAL_PATTERN).states
    for word in words:
        state = 0
        for char in word:
            moves = () if state is None else states[state].moves
            state = next((target for ranges, target in moves if contains(ranges, char)), None)
        assert (state is not None and states[state].accepts) == bool(re.search(pattern, word)), word
