"""The end of loops and of runaway reasoning, on real xgrammar matchers over a vocabulary of bytes."""

import random
from functools import partial

import pytest
import xgrammar
from hypothesis import given
from hypothesis import strategies as st

from hermes_xml.grammar import ForcedClose, read_tools, reasoning_after, render_call
from hermes_xml.grammar.format.markup import THINK_QUOTES
from hermes_xml.logits import closing_matcher, watch
from hermes_xml.logits.closing_matcher import ClosingMatcher
from hermes_xml.logits.loops import CALL_WINDOW, PROSE_WINDOW, RUN
from hermes_xml.logits.watch import (
    ANSWER_RESERVE,
    CALL_GRACE,
    CLOSING_SENTENCE,
    LINE_GRACE,
    STRIDE,
    Limits,
    Spelling,
    TurnWatch,
)
from hermes_xml.logits.zones import Zone, zones_after
from hermes_xml.parsing import parse
from tests.grammar.masks import BYTES, END, Masked, tool
from tests.grammar.samples import seeded
from tests.parsing.reading import codes

TOOL = tool("note", ["text"], text={"type": "string"}, sizes={"type": "array", "items": {"type": "integer"}})
CALL = render_call("note", {"text": "Done."})
ANSWER = f"\n\n{CALL}"
SPELLING = Spelling(BYTES.decoded_vocab, lambda text: list(text.encode()), END)
CLOSER = f"{CLOSING_SENTENCE}\n</think>"
LOOP = "Wait, let me check that again.\n" * 200


def prose(size, line=20):
    """Text that never repeats itself."""
    chance = random.Random(size)
    return "".join("\n" if (index + 1) % line == 0 else chance.choice("abcdefgh ") for index in range(size))


def matcher_with(reasoning="open", spelling=SPELLING, level="schema", answer=None, **limits):
    plain = Masked(TOOL, reasoning=reasoning, needs_answer=True, level=level, answer=answer).matcher()
    return ClosingMatcher(plain, TurnWatch(spelling, Limits(**limits), reasoning), reasoning)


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
    assert reason == "reasoning_loop" and text.endswith(f"again.\n{CLOSER}")
    assert 0.95 * PROSE_WINDOW < len(text) - 500 - len(CLOSER) < PROSE_WINDOW + RUN + STRIDE + 2 * LINE_GRACE


def test_a_loop_of_whole_calls_and_prose_is_closed_between_them():
    text, reason = written(f"Again.\n{CALL}\n" * 99)
    assert reason == "reasoning_loop" and text.count("<tool_call>") == text.count("</tool_call>")


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (prose(6000), {}),
        (LOOP, {"close_loops": False}),
        (prose(4000), {"max_tokens": 2 * ANSWER_RESERVE - 1}),
        ("Hm.\n</think>\n\n" + prose(4000), {"max_tokens": 4096, "thinking_budget": 50}),
        ("Hm.</think>" + render_call("note", {"text": "<think>\n" + LOOP[:3900]}), {"thinking_budget": 50}),
        (prose(200), {"reasoning": "optional", "thinking_budget": 0}),
        (prose(3000) * 2 + "</think>" + prose(3000), {}),
        (prose(5000) * 2 + "</think>" + render_call("note", {"text": prose(5000)}), {}),
        (render_call("note", {"text": LOOP[:3900]}) + prose(500), {"reasoning": "closed"}),
        ("\n".join(render_call("note", {"text": "x" * 99 + str(n)}) for n in range(60)), {"reasoning": "closed"}),
        (f"{CALL}\n" * 6, {"reasoning": "closed"}),
        (f"Hm.\n{render_call('note', {'text': LOOP[:2000]})}\nThat will do.\n{prose(99)}", {}),
        (f"Hm.\n{CALL}\n{CALL}\n</think>", {"thinking_budget": 40}),
    ],
    ids=[
        "long",
        "switched off",
        "small limit",
        "answer",
        "value",
        "no reasoning",
        "a draft, again, and as the answer",
        "and as a file",
        "prose after a file",
        "similar calls",
        "six equal calls",
        "file in reasoning",
        "two calls",
    ],
)
def test_what_is_left_whole(text, settings):
    assert written(text, **settings) == (text, None)


@pytest.mark.parametrize("line", [20, 10_000])
def test_the_limit_leaves_room_for_an_answer(line):
    text, reason = written(prose(5000, line), max_tokens=5000)
    assert reason == "reasoning_limit" and text.endswith(f"\n{CLOSER}") and not text.endswith(f"\n\n{CLOSER}")
    assert 0 <= len(text.removesuffix(f"\n{CLOSER}")) + 1 - (5000 - ANSWER_RESERVE) <= LINE_GRACE + 1


@pytest.mark.parametrize(("reasoning", "lead"), [("open", ""), ("optional", "\n<think>")])
@pytest.mark.parametrize("budget", [0, 1, 20, 40, 41, 42, 43])
def test_a_budget_never_parts_a_character(reasoning, lead, budget):
    text, reason = written(lead + "潮🌊é" * 30, reasoning=reasoning, thinking_budget=budget)
    assert reason == "thinking_budget" and len(text.encode()) <= max(budget, len(lead)) + LINE_GRACE + 4 + len(CLOSER)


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
    attempts = "".join(f"{LOOP[:1240]}Attempt {number}.\n" for number in range(6))
    assert written(f"{mention}\n{attempts}")[1] == "reasoning_loop"
    assert len(written(f"{mention}\n{prose(2000)}", thinking_budget=200)[0]) < 200 + 2 * LINE_GRACE + len(CLOSER)


def zones_of(text, token_size, part="reasoning"):
    zones, written = [Zone(part)], bytearray()
    for start in range(0, len(text.encode()), token_size):
        written += text.encode()[start : start + token_size]
        zones += zones_after(zones[-1], written, start)
    return zones


@pytest.mark.parametrize(
    ("text", "is_call"),
    [
        (f"<tool_call>\n<function={'long_name' * 20}>\n<parameter=", True),
        ("<tool_call>\n<function=clock>\n</function>\n</tool_call>\n<tool_call>\n<function=cl", False),
        ("<function=note>\n<parameter=text>\nx</parameter></function></tool_call>\nNo.", False),
        ("<function=note>\n<parameter=text>\nx\n</parameter>\n</function>\nNo, wait.", False),
        ("<function=note>\n<parameter=text>\n<a>\n</function>\nmore", True),
    ],
)
@pytest.mark.parametrize("token_size", [1, 2, 5, 999])
def test_the_zone_after_a_text(text, is_call, token_size):
    zones = zones_of(text, token_size)
    assert (zones[1].is_call, zones[-1].is_call) == (True, is_call)


QUOTING = ["</think>"] * 6 + [
    "<think>",
    "`",
    "`",
    "```",
    "\n",
    " ",
    "é",
    "why",
    "x" * 95,
    '"',
    "\\n",
    "...",
    "(",
    ")",
    CALL,
]


@seeded(600)
@given(
    pieces=st.lists(st.sampled_from(QUOTING), max_size=12),
    reasoning=st.sampled_from(["open", "optional", "closed"]),
    token_size=st.sampled_from([1, 3, 50]),
)
def test_the_watch_and_the_parser_agree_on_where_the_reasoning_ends(pieces, reasoning, token_size):
    text = "".join(pieces) + "\nThe end."
    zones = zones_of(text, token_size, "reasoning" if reasoning == "open" else "start")
    start = next((zone.start for zone in zones if zone.part == "answer"), None)
    reply = parse(text, None, reasoning=reasoning)
    assert (start is not None) == reply.content.endswith("The end.")
    if start:
        assert text.encode()[:start].decode().count("</think>") == reply.reasoning.count("</think>") + 1


@pytest.mark.parametrize(
    ("prefill", "state"),
    [
        ("<think>\n", "open"),
        ("<think>\n\n</think>\n\n", "closed"),
        ("<think>\n\n</think>\n\nIt starts with `<think>`, and", "optional"),
        ("It starts with <think>", "optional"),
        ("<think>\nThey look like `<think>why</think>` here, so", "open"),
        ("<think>\n\n</think>\n\n<think>\nSo", "open"),
    ],
)
def test_a_prefill_is_read_by_the_same_rule(prefill, state):
    assert reasoning_after(f"<|im_start|>user\n<think><|im_end|>\n<|im_start|>assistant\n{prefill}") == state


@pytest.mark.parametrize(("reasoning", "lead"), [("open", ""), ("optional", "<think>\n")])
@pytest.mark.parametrize("value", [f"<parameter=text>\n{LOOP}", "<parameter=sizes>\n[" + "1, " * 2000])
@pytest.mark.parametrize(
    ("limits", "due"), [({"thinking_budget": 100}, 100), ({}, CALL_WINDOW + 150)], ids=["budget", "loop"]
)
def test_a_call_that_never_ends_does_not_hold_the_turn(reasoning, lead, value, limits, due):
    text, reason = written(f"{lead}<tool_call>\n<function=note>\n{value}", reasoning=reasoning, **limits)
    assert reason and CALL_GRACE < len(text) <= due + CALL_GRACE + 1 + len(CLOSER)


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


@pytest.mark.parametrize(
    ("text", "limits"),
    [
        (prose(77) + LOOP, {}),
        (f"Hm.\n{CALL}\n" * 9 + prose(99), {}),
        *((prose(200, line=1), {"thinking_budget": budget}) for budget in range(STRIDE, 2 * STRIDE + 1, 4)),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_late_look_delays_no_close(monkeypatch, text, limits):
    late = written(text, **limits)
    monkeypatch.setattr(watch, "LOOK_DELAY", 0)
    assert late[1] and late == written(text, **limits)


def test_an_operators_sentence_may_come_before_the_closer():
    spelling = Spelling(BYTES.decoded_vocab, lambda text: list(text.encode()), END, "Time is up.</think>")
    assert written(prose(200), spelling=spelling, thinking_budget=50)[0] == prose(200)[:60] + "Time is up.</think>"


def test_a_fault_turns_it_off_with_one_line_and_leaves_the_mask(caplog):
    closing_matcher._logger.addHandler(caplog.handler)  # vLLM's logger does not propagate
    broken = Spelling([None] * 256, lambda text: list(text.encode()), END)
    for _ in range(2):
        assert written(LOOP, spelling=broken) == (LOOP, None)
    closing_matcher._logger.removeHandler(caplog.handler)
    assert len(set(caplog.records)) == 1 and "TypeError" in caplog.text
    assert not all(map(matcher_with(spelling=broken).accept_token, b"<tool_call>\n<function=note>\n</function>"))


@pytest.mark.parametrize(("opening", "closing"), [*THINK_QUOTES, ("`<think>why", " now`")])
def test_a_quoted_closer_is_reasoning_as_it_is_for_the_parser(opening, closing):
    assert written(f"It ends at {opening}</think>{closing} I think.\n{LOOP}")[1] == "reasoning_loop"
    assert written(f"It ends at {opening}</think>\n\nI think.\n{prose(99)}", thinking_budget=50)[1] is None


def until_forced(text, drafts=0, **settings):
    """The matcher and the parser's reply, where a model that wants `text` is first forced and then ends its turn."""
    matcher, tokens = matcher_with(**{"reasoning": "closed", "level": "form", **settings}), text.encode()
    while not (forced := matcher.forced_tokens(matcher.length, 1)):
        ahead = [*tokens[matcher.length : matcher.length + drafts], *b"?"][:drafts]
        matcher.rollback(sum(map(matcher.accept_token, ahead)))
        assert matcher.accept_token(tokens[matcher.length])
    said = tokens[: matcher.length].decode()
    return matcher, parse(said, read_tools([TOOL]), closes=[ForcedClose(len(said), forced[0])])


with_drafts = pytest.mark.parametrize("drafts", [0, 3, 15])


@with_drafts
def test_a_loop_in_the_answer_allows_only_a_call_or_the_end(drafts):
    matcher, reply = until_forced(LOOP, drafts)
    assert (allowed(matcher), codes(reply)) == ([ord("<"), END], ["answer_loop"])
    assert reply.content.endswith("again.\n") and len(reply.content) < PROSE_WINDOW + 4 * STRIDE
    assert all(map(matcher.accept_token, b"<tool_call>")) and allowed(matcher) == [ord("\n")]
    assert all(map(matcher.accept_token, [*CALL.encode().removeprefix(b"<tool_call>"), END]))


@with_drafts
@pytest.mark.parametrize("level", ["form", "schema"])
@pytest.mark.parametrize("lead", ["", "</function>\n"])
def test_a_loop_in_a_value_ends_the_turn_and_the_call_is_refused(drafts, level, lead):
    matcher, reply = until_forced(f"{CALL}\n{render_call('note', {'text': lead + LOOP})}", drafts, level=level)
    assert allowed(matcher) == [END] and matcher.accept_token(END) and matcher.is_terminated()
    assert (len(reply.calls), codes(reply)) == (1, ["value_loop"])
    assert reply.refused[0].cause == "value_loop" and len(reply.refused[0].arguments) < 600
    matcher.rollback(2)
    assert not matcher.is_terminated() and len(allowed(matcher)) > 99


def test_a_loop_in_a_formatted_answer_ends_the_turn():
    matcher, reply = until_forced("{" + "no wait " * 999, answer='root ::= "{" [a-z ]* "}"')
    assert (allowed(matcher), codes(reply)) == ([END], ["answer_loop"])
    assert matcher.accept_token(END)


@with_drafts
@pytest.mark.parametrize(("words", "runs"), [("a", 6), ("ab", 8), ("abc", 9), ("aabcd", 15)])
def test_a_cycle_of_calls_ends_after_a_few_rounds(drafts, words, runs):
    matcher, reply = until_forced("".join(f"{render_call('note', {'text': word})}\n" for word in words) * 20, drafts)
    assert (allowed(matcher), len(reply.calls)) == ([END], runs)
    assert [call.cause for call in reply.refused] == ["call_cycle"]


@pytest.mark.parametrize("call", [render_call("clock", {}), CALL.partition("\n")[2].removesuffix("\n</tool_call>")])
def test_a_cycle_of_calls_with_no_parameter_or_no_wrapper_ends_too(call):
    _, reply = until_forced(f"{call}\n" * 40)
    assert len(reply.calls) <= 7 and "call_cycle" in codes(reply)


@pytest.mark.parametrize(
    "text",
    [
        render_call("note", {"text": "".join(f"Case {number}:\n{CALL}\n" for number in range(9))}),
        render_call("note", {"text": f"{CALL}\n{LOOP[:3600]}"}),
        "".join(f"Step {number}:\n```\n{CALL}\n```\n" for number in range(9)),
    ],
    ids=["in a file", "before rows", "in fences"],
)
def test_calls_that_are_only_quoted_are_no_cycle_and_end_no_value(text):
    assert written(text, reasoning="closed", level="form") == (text, None)


def test_a_value_that_loops_after_quoting_a_calls_end_is_refused():
    _, reply = until_forced(render_call("note", {"text": f"x\n</function>\n</tool_call>\n{LOOP}"}))
    assert (reply.calls, codes(reply)[-1]) == ([], "answer_loop")
