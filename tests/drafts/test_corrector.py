"""Corrections of drafts, with no engine."""

import random

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from benchmarks.replay import replay
from benchmarks.scripted import load_tokenizer
from hermes_xml.grammar import Turn, read_tools, render_call
from hermes_xml.server.drafts import Correction
from hermes_xml.server.engine.draft_corrector import MAX_CONTINUATIONS, Corrector, PieceTokenizer, encode_signatures

TIDE = {
    "days": {"type": "integer"},
    "harbour": {"type": "string"},
    "unit": {"enum": ["metres", "feet", "sążnie", None]},
    "chart": {"type": "boolean"},
    "mark": {"anyOf": [{"const": "high"}, {"type": "string"}]},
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
NOISE = "#" * 12


def pieces_of(tokenizer):
    return PieceTokenizer(
        lambda text: tokenizer.encode(text, add_special_tokens=False).ids,
        lambda tokens: tokenizer.decode(tokens, skip_special_tokens=False),
    )


def sentencepiece():
    """It puts a space before a text, and drops one when it decodes."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.train_from_iterator([*CALL.split("\n"), "\n", "a"], trainers.BpeTrainer(vocab_size=80))
    return tokenizer


BYTES = pieces_of(load_tokenizer("small"))


def after(output, tools=TOOLS, pieces=BYTES, **turn):
    corrector = Corrector(pieces, encode_signatures(tools, Turn(**turn)), prompt_length=0)
    corrector.extend(pieces.encode(output))
    return corrector


def corrected(known, in_flight="", drafts=NOISE, **settings):
    drafts, tokens = list(BYTES.encode(drafts)), BYTES.encode(known + in_flight)
    correction = after(known, **settings).correction(len(BYTES.encode(in_flight)) + len(drafts))
    return BYTES.decode(tuple(correction.apply(tokens, drafts) if correction else drafts))


@pytest.mark.parametrize(
    ("known", "in_flight", "expected"),
    [
        ("Let me look.\n", "<tool_call>", "\n<function=t"),
        ("Let me look. <tool_call>\n<function=", "tim", "e_now>\n</fun"),
        (f"{HEAD}<parameter", "=d", "ays>\n#######"),
        (f"{HEAD}{HARBOUR}", "<parameter=", "unit>\nmetres"),
        (f"{HEAD}<parameter=unit>\n", "f", "eet\n</parame"),
        (f"{HEAD}<parameter=unit>\nsą", "", "żnie\n</para"),
        (f"{HEAD}<parameter=days>\n7\n", "</parameter>\n<parameter", "=harbour>\n##"),
        (REQUIRED, "<", "/function>\n</tool_call>"),
        (f"{REQUIRED}</function>", "\n", "</tool_call>###########"),
    ],
)
def test_drafts_that_no_markup_has_are_replaced(known, in_flight, expected):
    drafts = "#" * len(BYTES.encode(expected))
    assert corrected(known, in_flight, drafts) == expected


@pytest.mark.parametrize(
    ("known", "drafts", "expected"),
    [
        ("<tool_call>\n<function=", "time_now>\n", "time_now>\n"),
        ("<tool_call>\n<function=", "timer>\n<pa", "time_now>\n"),
        (f"{REQUIRED}<parameter=", "chart>\nTrue", "chart>\nTrue"),
        (f"{HEAD}<parameter=days>\n7\n</para", "meter>\n</fu", "meter>\n<par"),
    ],
)
def test_drafts_stay_as_far_as_they_can_be_right(known, drafts, expected):
    assert corrected(known, drafts=drafts) == expected


@pytest.mark.parametrize(
    ("known", "in_flight"),
    [
        ("Hello", ""),
        ("If a < b, then\n", "<"),
        (f"{CALL}\n", ""),
        (f"{HEAD}<parameter=harbour>\n<p>\n", "</p"),
        (f"{HEAD}<parameter=harbour>\n<p>\n", "</pxrameter>"),
        (f"{HEAD}<parameter=chart>\n", ""),
        (f"{HEAD}<parameter=mark>\n", "h"),
        (HEAD, "<parameter=x"),
        ("<tool_call>\n<function=undeclared>\n", "<"),
    ],
)
def test_what_is_not_certain_is_left_alone(known, in_flight):
    assert corrected(known, in_flight) == NOISE


def test_a_named_choice_leaves_one_name():
    assert corrected("<tool_call>\n<function=", tool="time_now") == "time_now>\n</"


def test_among_many_tools_a_name_is_corrected_once_it_is_narrowed_down():
    keys = {"type": "object", "properties": {f"k{number}": {} for number in range(9)}}
    tools = read_tools([{"name": f"t{number}_x", "parameters": keys} for number in range(100)])
    assert corrected("<tool_call>\n<function=t", tools=tools) == NOISE
    assert corrected("<tool_call>\n<function=t7", "1", tools=tools).startswith("_x>\n")
    assert len(after("<tool_call>\n<function=t7", tools).correction(99).continuations) <= MAX_CONTINUATIONS


@pytest.mark.parametrize("make", [lambda: load_tokenizer("small"), lambda: load_tokenizer("qwen"), sentencepiece])
def test_any_tokenizer_gains_over_drafts_that_are_all_wrong(make):
    pieces = pieces_of(make())
    output = pieces.encode(CALL)
    assert len(replay(output, lambda _: [10**6] * 3, after("", pieces=pieces))) < 0.6 * len(output)


def test_a_right_draft_is_never_replaced():
    chance = random.Random(0)
    values = {"days": 7, "harbour": "<p>\n</p>\n</param>\n<tool", "unit": "feet", "chart": True, "mark": "higher"}
    for _ in range(40):
        keys = ["harbour", "unit", *chance.sample(["days", "chart", "mark"], chance.randint(0, 3))]
        chance.shuffle(keys)
        calls = [render_call("tide_table", {key: values[key] for key in keys}), render_call("time_now", {})]
        output = BYTES.encode("\n".join(chance.sample([*calls, "<b>So.</b>", "é😀"], 4)))
        right = lambda length, output=output: list(output[length : length + 3])  # noqa: E731
        assert replay(output, right, after("")) == replay(output, right)


def test_a_correction_does_not_depend_on_how_the_tokens_came():
    chance = random.Random(0)
    pieces = [*CALL.splitlines(keepends=True), "\n", "<", "é", "😀", "</think>", "x" * 600, "<parameter=>\n"]
    for _ in range(100):
        text = "".join(chance.choices(pieces, k=12))
        tokens, stepwise = BYTES.encode(text), after("")
        while stepwise.length < len(tokens):
            stepwise.extend(tokens[stepwise.length : stepwise.length + chance.randint(1, 9)])
        assert stepwise.correction(7) == after(text).correction(7)


def test_a_correction_is_aligned_with_the_tokens_that_came_since():
    correction, drafts = Correction(length=1, continuations=((1, 2, 3, 4, 5), (1, 7)), min_match=0), [0, 0, 0]
    assert correction.apply([9], drafts) == [1, 2, 3]
    assert correction.apply([9, 1, 2, 3], drafts) == [4, 5, 0]
    assert correction.apply([9, 1, 8, 3], drafts) == drafts
    assert correction.apply([9, 1, 2, 3, 4, 5, 6], drafts) == drafts
