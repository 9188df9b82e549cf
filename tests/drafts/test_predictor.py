"""The draft predictor, with no engine."""

import random

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from benchmarks.replay import LookupAlone, count_passes
from benchmarks.scripted import load_tokenizer
from hermes_xml.grammar import LEVELS, Turn, read_tools, render_call
from hermes_xml.server.drafts import predictor_lookup
from hermes_xml.server.drafts.predictor import Predictor, Speller
from hermes_xml.server.drafts.predictor_lookup import Lookup
from hermes_xml.server.drafts.predictor_outline import outline

EDIT = {"type": "object", "properties": {"old": {"type": "string"}, "new": {"type": "string"}}}
TIDE = {
    "days": {"type": "integer"},
    "harbour": {"type": "string"},
    "unit": {"enum": ["metres", "feet", "sążnie"]},
    "chart": {"type": ["null", "boolean"]},
    "edits": {"type": "array", "items": EDIT},
}
TOOLS = read_tools(
    [
        {"name": "tide_table", "parameters": {"type": "object", "properties": TIDE, "required": ["harbour", "unit"]}},
        {"name": "time_now"},
    ]
)
CALL = render_call("tide_table", {"harbour": "Port Ellery", "unit": "sążnie", "days": 12})
HEAD = "<tool_call>\n<function=tide_table>\n"
HARBOUR = "<parameter=harbour>\nEllery\n</parameter>\n"
REQUIRED = f"{HEAD}{HARBOUR}<parameter=unit>\nfeet\n</parameter>\n"
CODE = "".join(f"line_{number} = {number * number}\n" for number in range(40))


def speller_of(tokenizer):
    return Speller(
        lambda text: tokenizer.encode(text, add_special_tokens=False).ids,
        lambda tokens: tokenizer.decode(tokens, skip_special_tokens=False),
    )


def sentencepiece():
    """It puts a space before a text, and drops one when it decodes."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.train_from_iterator([*CALL.split("\n"), "\n", "a"], trainers.BpeTrainer(vocab_size=80))
    return tokenizer


BYTES = speller_of(load_tokenizer("small"))


def after(output, prompt="", **turn):
    predictor = Predictor(BYTES, outline(TOOLS, Turn(**turn)), BYTES.tokens(prompt))
    predictor.extend(BYTES.tokens(output))
    return predictor


def guessed(predictor, limit=200):
    return BYTES.text(tuple(predictor.drafts(limit).tokens))


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(
    ("output", "start"),
    [
        ("Let me look. <tool_call>", "\n<function=tide_table>\n<parameter=harbour>\n"),
        ("<tool_call>\n<function=tim", "e_now>\n</function>\n</tool_call>"),
        (f"{HEAD}<parameter=d", "ays>\n"),
        (f"{HEAD}{HARBOUR}", "<parameter=unit>\nmetres\n</parameter>\n</function>"),
        (f"{HEAD}<parameter=unit>\nf", "eet\n</parameter>\n<parameter=harbour>\n"),
        (f"{HEAD}<parameter=unit>\nsą", "żnie\n"),
        (f"{HEAD}<parameter=chart>\n", "true\n"),
        (f"{HEAD}<parameter=edits>\n", '[{"old": "'),
        (f'{HEAD}<parameter=edits>\n[{{"old": "{"x y " * 20}"}}]', "\n</parameter>\n"),
        (f"{HEAD}<parameter=days>\n7", "\n</parameter>\n<parameter=harbour>\n"),
        (f"{HEAD}<parameter=harbour>\n{CODE}</", "parameter>\n<parameter=unit>\n"),
        (REQUIRED, "</function>\n</tool_call>\n<tool_call>\n"),
        (f"{REQUIRED}<p", "arameter=days>\n"),
        ("<tool_call>\n<function=undeclared>\n<parameter=k>\nv", "\n</parameter>\n</function>\n"),
    ],
)
def test_what_follows_from_the_signatures(output, start, level):
    predictor = after(output, level=level)
    assert guessed(predictor).startswith(start)
    assert predictor.worth_waiting or len(output) > 100


def test_the_turns_limits_are_kept():
    assert (
        guessed(after("<tool_call>\n", tool="time_now", max_calls=1))
        == "<function=time_now>\n</function>\n</tool_call>"
    )
    assert not after(f"{CALL}\n", max_calls=1).worth_waiting


def test_a_second_call_is_guessed_to_have_the_first_ones_keys():
    assert guessed(after(f"{CALL}\n{REQUIRED}")).startswith("<parameter=days>\n")


def test_only_what_all_continuations_share_is_sure():
    tokens, sure = after("<tool_call>").drafts(40)
    assert "\n<function=ti".startswith(BYTES.text(tuple(tokens[:sure])))
    assert sure >= len("\n<function=")
    assert after(f"{HEAD}<parameter=days>\n7").drafts(3).sure == 0


def test_a_word_is_finished_from_the_prompt():
    predictor = after(f"{HEAD}<parameter=harbour>\ns", prompt="Open src/tide-2.py, then rest.")
    assert guessed(predictor).startswith("rc/tide-2.py\n</parameter>")


def test_a_long_value_waits_only_while_it_copies():
    output = f"{HEAD}<parameter=harbour>\n{CODE[:100]}"
    copying = after(output, prompt=CODE)
    assert (copying.worth_waiting, guessed(copying, 20)) == (True, CODE[100:120])
    assert not after(f"{output}Quiz", prompt=CODE).worth_waiting


@pytest.mark.parametrize("output", ["Hello", "If a < b, then\n", "It is <b>high</b>.\n\n", f"{CALL}\nDone"])
def test_prose_is_not_waited_for(output):
    predictor = after(output)
    assert (predictor.worth_waiting, predictor.drafts(3).tokens) == (False, [])


def test_a_call_is_expected_only_once_reasoning_has_ended():
    assert not after("", reasoning="open").worth_waiting
    assert guessed(after("Hm.\n</think>\n\n", reasoning="open")).startswith("<tool_call>\n")


@pytest.mark.parametrize("make", [lambda: load_tokenizer("small"), lambda: load_tokenizer("qwen"), sentencepiece])
def test_any_tokenizer_halves_the_passes_and_beats_lookup(make):
    speller = speller_of(make())
    prompt, output = speller.tokens(CALL.split("\n")[3]), speller.tokens(CALL)
    passes = count_passes(Predictor(speller, outline(TOOLS, Turn()), prompt), output)
    assert passes < len(output) / 2
    assert passes < count_passes(LookupAlone(prompt), output)


def test_the_guess_does_not_depend_on_how_the_tokens_came():
    chance = random.Random(0)
    pieces = [*CALL.splitlines(keepends=True), "\n", "<", "é", "😀", "</think>", "x" * 600, "[", "<parameter=>\n"]
    for _ in range(200):
        tokens = BYTES.tokens("".join(chance.choices(pieces, k=12)))
        whole, stepwise = after(""), after("")
        whole.extend(tokens)
        while stepwise.length < len(tokens):
            assert len(stepwise.drafts(3).tokens) <= 3
            stepwise.extend(tokens[stepwise.length : stepwise.length + chance.randint(1, 4)])
        assert stepwise.drafts(3).sure == whole.drafts(3).sure
        assert stepwise.worth_waiting == whole.worth_waiting


@pytest.mark.parametrize("text", ["", "{}", "[1,2,3]", '[{"f":{"k":[1,[2],""]}},0,1]', "[{},0,1e999]", None, [1]])
def test_an_outline_from_elsewhere_is_refused(text):
    with pytest.raises(ValueError, match="not an outline"):
        Predictor(BYTES, text, [])


def test_lookup_follows_the_longest_match_and_then_the_latest():
    lookup = Lookup([1, 2, 3, 70, 9, 2, 3, 0xD800, 8, 3, 90])
    lookup.extend([2, 3])
    assert lookup.drafts(2) == [0xD800, 8]
    lookup.extend([1, 2, 3])
    assert lookup.drafts(1) == [70]
    lookup.extend([5])
    assert lookup.drafts(1) == []


def test_lookup_forgets_what_has_left_its_window(monkeypatch):
    monkeypatch.setattr(predictor_lookup, "_WINDOW", 64)
    lookup = Lookup([])
    for token in range(200):
        lookup.extend([token])
        assert not lookup.matched()
    lookup.extend([190])
    assert lookup.drafts(1) == [191]
    lookup.extend([10])
    assert lookup.drafts(1) == []
