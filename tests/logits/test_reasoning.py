"""The close of runaway reasoning, on real xgrammar matchers over a vocabulary of bytes."""

import random
from functools import partial

import pytest
import xgrammar

from hermes_xml.grammar import read_tools, render_call
from hermes_xml.grammar.format.markup import THINK_QUOTES
from hermes_xml.logits import closing_matcher
from hermes_xml.logits.closing_matcher import ClosingMatcher
from hermes_xml.logits.loops import LOOP_IN_ONE_CALL, RUN, WINDOW
from hermes_xml.logits.reasoning import ANSWER_RESERVE, CALL_GRACE, LINE_GRACE, Limits, ReasoningCloser, Spelling
from hermes_xml.logits.zones import advance
from hermes_xml.parsing import parse
from tests.grammar.masks import BYTES, END, Masked, tool

TOOL = tool("note", ["text"], text={"type": "string"}, sizes={"type": "array", "items": {"type": "integer"}})
CALL = render_call("note", {"text": "Done."})
ANSWER = f"\n\n{CALL}"
SPELLING = Spelling(BYTES.decoded_vocab, lambda text: list(text.encode()))
LOOP = "Wait, let me check that again.\n" * 200


def prose(size, line=20):
    """Text that never repeats itself."""
    chance = random.Random(size)
    return "".join("\n" if (index + 1) % line == 0 else chance.choice("abcdefgh ") for index in range(size))


def matcher_with(reasoning="open", spelling=SPELLING, **limits):
    plain = Masked(TOOL, reasoning=reasoning, needs_answer=True).matcher()
    return ClosingMatcher(plain, ReasoningCloser(spelling, Limits(**limits), reasoning), reasoning)


def allowed(matcher):
    bitmask = xgrammar.allocate_token_bitmask(1, BYTES.vocab_size)
    matcher.fill_next_token_bitmask(bitmask, 0)
    words = bitmask[0].tolist()
    return [token for token in range(BYTES.vocab_size) if words[token >> 5] >> (token & 31) & 1]


def written(text, before_each=lambda matcher: None, **settings):
    """What a model writes that wants `text`, and goes on with a call once it is made to close; and why it was."""
    matcher, said, reason = matcher_with(**settings), bytearray(), None
    for token in text.encode():
        before_each(matcher)
        if reason := matcher.forced_tokens(len(said), 1).get(0):
            break
        assert matcher.accept_token(token), said[-50:]
        said.append(token)
    while matcher.forced_tokens(len(said), 1):
        before_each(matcher)
        (token,) = allowed(matcher)
        assert matcher.accept_token(token)
        said.append(token)
    if reason:
        assert END not in allowed(matcher) or settings.get("reasoning") == "optional"
        assert all(map(matcher.accept_token, [*ANSWER.encode(), END]))
        calls = parse(said.decode() + ANSWER, read_tools([TOOL]), reasoning=settings.get("reasoning", "open")).calls
        assert [call.arguments for call in calls] == ['{"text": "Done."}']
    return said.decode(), reason


def test_a_loop_is_closed_at_the_end_of_a_line():
    text, reason = written(prose(500) + LOOP)
    assert reason == "reasoning_loop" and text.endswith("again.\n</think>")
    assert 500 + 0.95 * WINDOW < len(text) < 500 + WINDOW + RUN + 2 * LINE_GRACE


def test_a_loop_of_whole_calls_and_prose_is_closed_between_them():
    text, reason = written(f"Again.\n{CALL}\n" * 99)
    assert reason == "reasoning_loop" and text.count("<tool_call>") == text.count("</tool_call>")


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (prose(6000), {}),
        (LOOP, {"close_loops": False}),
        (prose(4000), {"max_tokens": 2 * ANSWER_RESERVE - 1}),
        ("Hm.\n</think>\n\n" + LOOP, {"max_tokens": 4096, "thinking_budget": 50}),
        ("Hm.</think>" + render_call("note", {"text": "<think>\n" + LOOP}), {"thinking_budget": 50}),
        (LOOP, {"reasoning": "optional", "thinking_budget": 0}),
        (f"Hm.\n{render_call('note', {'text': LOOP[:2000]})}\nThat will do.\n{prose(99)}", {}),
        (f"Hm.\n{CALL}\n{CALL}\n</think>", {"thinking_budget": 40}),
    ],
    ids=["long", "switched off", "small limit", "answer", "value", "no reasoning", "file in reasoning", "two calls"],
)
def test_what_is_left_whole(text, settings):
    assert written(text, **settings) == (text, None)


@pytest.mark.parametrize("line", [20, 10_000])
def test_the_limit_leaves_room_for_an_answer(line):
    text, reason = written(prose(5000, line), max_tokens=5000)
    assert reason == "reasoning_limit" and text.endswith("\n</think>") and not text.endswith("\n\n</think>")
    assert 0 <= len(text.removesuffix("\n</think>")) + 1 - (5000 - ANSWER_RESERVE) <= LINE_GRACE + 1


@pytest.mark.parametrize(("reasoning", "lead"), [("open", ""), ("optional", "\n<think>")])
@pytest.mark.parametrize("budget", [0, 1, 20, 40, 41, 42, 43])
def test_a_budget_never_parts_a_character(reasoning, lead, budget):
    text, reason = written(lead + "潮🌊é" * 30, reasoning=reasoning, thinking_budget=budget)
    assert reason == "thinking_budget" and len(text.encode()) <= max(budget, len(lead)) + LINE_GRACE + 12


@pytest.mark.parametrize("budget", range(5, len(CALL) + 5, 3))
def test_a_call_in_the_reasoning_is_finished_first(budget):
    text, reason = written(f"Hm.\n{CALL}\n{prose(200)}", thinking_budget=budget)
    assert reason == "thinking_budget" and CALL in text


@pytest.mark.parametrize(
    "call",
    [
        CALL.removeprefix("<tool_call>\n"),
        CALL.replace("<tool_call>\n", "<tool_call> \n  "),
        render_call("note", {"text": "grep '</function></tool_call>' log\nls\npwd"}),
    ],
    ids=["no wrapper", "indented", "closers in a value"],
)
def test_a_call_that_starts_in_a_line_or_quotes_its_closers_is_finished_too(call):
    for budget in range(len("So be it. <"), len(call), 7):
        assert call in written(f"So be it. {call}\n{prose(200)}", thinking_budget=budget)[0]


@pytest.mark.parametrize(
    "mention",
    [
        "The form is `<tool_call><function=name>`.",
        'Not `<tool_call>{"name": ...}</tool_call>` here.',
        "It starts with `<function=note><parameter=text>`.",
    ],
)
def test_a_mention_of_a_calls_tags_delays_no_close(mention):
    attempts = "".join(f"{LOOP[:1240]}Attempt {number}.\n" for number in range(4))
    assert written(f"{mention}\n{attempts}")[1] == "reasoning_loop"
    assert len(written(f"{mention}\n{prose(2000)}", thinking_budget=200)[0]) < 200 + 2 * LINE_GRACE


@pytest.mark.parametrize(
    ("text", "zone"),
    [
        (f"<tool_call>\n<function={'long_name' * 20}>\n<parameter=", "call"),
        ("<tool_call>\n<function=clock>\n</function>\n</tool_call>\n<tool_call>\n<function=cl", "after_call"),
        ("<function=note>\n<parameter=text>\nx</parameter></function></tool_call>\nNo.", "prose"),
        ("<function=note>\n<parameter=text>\nx\n</parameter>\n</function>\nNo, wait.", "prose"),
        ("<function=note>\n<parameter=text>\n<a>\n</function>\nmore", "call"),
    ],
)
@pytest.mark.parametrize("token_size", [1, 2, 5])
def test_the_zone_after_a_text(text, zone, token_size):
    state = "prose", b""
    for start in range(0, len(text), token_size):
        state = advance(*state, text[start : start + token_size].encode())
    assert state[0] == zone


@pytest.mark.parametrize(("reasoning", "lead"), [("open", ""), ("optional", "<think>\n")])
@pytest.mark.parametrize("value", [f"<parameter=text>\n{LOOP}", "<parameter=sizes>\n[" + "1, " * 2000])
@pytest.mark.parametrize(
    ("limits", "due"), [({"thinking_budget": 100}, 100), ({}, LOOP_IN_ONE_CALL + 150)], ids=["budget", "loop"]
)
def test_a_call_that_never_ends_does_not_hold_the_turn(reasoning, lead, value, limits, due):
    text, reason = written(f"{lead}<tool_call>\n<function=note>\n{value}", reasoning=reasoning, **limits)
    assert reason and CALL_GRACE < len(text) <= due + CALL_GRACE + len("\n</think>")


@pytest.mark.parametrize(
    ("text", "limits"),
    [(prose(99) + LOOP, {}), (f"<tool_call>\n<function=note>\n<parameter=text>\n{LOOP}", {"thinking_budget": 40})],
    ids=["loop", "call"],
)
def test_drafts_that_are_taken_back_change_nothing(text, limits):
    def try_drafts(chance, matcher):
        at = matcher.length
        drafts = chance.choice([text.encode()[at : at + 9], b"\n</think>", b"</think>\n", b"</function>"])
        matcher.rollback(next((n for n, token in enumerate(drafts) if not matcher.accept_token(token)), len(drafts)))

    assert written(text, partial(try_drafts, random.Random(0)), **limits) == written(text, **limits)


def test_an_operators_sentence_may_come_before_the_closer():
    spelling = Spelling(BYTES.decoded_vocab, lambda text: list(text.encode()), "Time is up.</think>")
    assert written(prose(200), spelling=spelling, thinking_budget=50)[0] == prose(200)[:60] + "Time is up.</think>"


def test_a_fault_turns_it_off_with_one_line_and_leaves_the_mask(caplog):
    closing_matcher._logger.addHandler(caplog.handler)  # vLLM's logger does not propagate
    broken = Spelling([None] * 256, lambda text: list(text.encode()))
    for _ in range(2):
        assert written(LOOP, spelling=broken) == (LOOP, None)
    closing_matcher._logger.removeHandler(caplog.handler)
    assert len(set(caplog.records)) == 1 and "TypeError" in caplog.text
    assert not all(map(matcher_with(spelling=broken).accept_token, b"<tool_call>\n<function=note>\n</function>"))


@pytest.mark.parametrize(("opening", "closing"), THINK_QUOTES)
def test_a_quoted_closer_is_reasoning_as_it_is_for_the_parser(opening, closing):
    assert written(f"It ends at {opening}</think>{closing} I think.\n{LOOP}")[1] == "reasoning_loop"
    assert written(f"It ends at {opening}</think>\n\nI think.\n{LOOP}")[1] is None
