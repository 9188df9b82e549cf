"""The mask against the parser, on whole turns. turns.jsonl is model-written and model-labelled."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hermes_xml.grammar import Turn, read_tools, render_call
from hermes_xml.logits import build_mask
from tests.grammar.masks import END, Masked, matcher_for
from tests.grammar.samples import seeded, writable
from tests.grammar.walks import TAGS, TEXT, TOOLS, faults, walk
from tests.parsing.reading import calls, codes, read

CASES = [json.loads(line) for line in Path(__file__).with_name("turns.jsonl").read_text("utf-8").splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_a_turn_is_treated_as_labelled(case):
    request, reasoning = case.get("request", {}), "open" if case.get("thinking") else "closed"
    turn = Turn(level=case["level"], required="tool_choice" in request, reasoning=reasoning, needs_answer=True)
    answer = 'root ::= "{}"' if "response_format" in request else None
    mask = build_mask(read_tools(case["tools"]), turn, answer, special_tokens=())
    matcher = matcher_for(mask)
    passes = matcher.accept_string(case["text"]) and matcher.accept_token(END)
    if "mask" in case:
        assert passes == (case["mask"] == "passes")
    if "or_blocks" in case:
        assert passes or not matcher_for(mask).accept_string(case["or_blocks"])
    reply = read(case["text"], case["tools"], reasoning=reasoning)
    if "calls" in case:
        assert calls(reply) == [(call["name"], call["arguments"]) for call in case["calls"]]
    if case.get("reported"):
        assert reply.problems


@pytest.mark.parametrize("required", [True, False])
def test_a_finished_walk_parses_to_the_calls_that_the_mask_checked(required):
    masked = Masked(*TOOLS, level="types", required=required)
    finished = [walked for seed in range(300) if (walked := walk(masked, seed))]
    assert len(finished) > 100
    # docs/architecture.md names the texts that the two still read differently. None may go unreported.
    faulty = [walked.text for walked in finished if faults(walked)]
    assert len(faulty) <= len(finished) // 100, faulty
    assert [text for text in faulty if all(problem.repaired for problem in read(text, TOOLS).problems)] == []


@seeded(400)
@given(
    before=st.lists(st.sampled_from(TAGS + TEXT), max_size=6).map("".join),
    value=st.lists(st.sampled_from(TAGS + TEXT), max_size=4).map("".join),
    wrapped=st.booleans(),
)
def test_a_call_that_the_parser_would_deliver_cannot_have_a_wrong_type(before, value, wrapped):
    call = render_call("save", {"path": value, "count": "three", "body": "b"})
    text = before + (call if wrapped else call.removeprefix("<tool_call>\n"))
    is_delivered = any(arguments.get("count") == "three" for _, arguments in calls(read(text, TOOLS)))
    masked = Masked(*TOOLS, level="types")
    assert not (is_delivered and masked.takes(text))
    if writable(value):
        assert masked.takes_call({"path": value, "count": 3, "body": "b"}, "save")


@seeded(600)
@given(value=st.lists(st.sampled_from([*TAGS, *TEXT, '<param name="count">', "</param>", "<body>"]), max_size=6))
def test_what_the_mask_takes_as_a_strict_call_is_read_as_written(value):
    arguments = {"path": "".join(value), "count": 3, "body": "b"}
    text = render_call("save", arguments)
    is_taken = Masked(*TOOLS, level="types", required=True, max_calls=1).takes(text)
    assert is_taken or not writable(arguments["path"])
    if is_taken:
        reply = read(text, TOOLS)
        if "extra_tag" in codes(reply):  # docs/format.md names this exception
            arguments["path"] = re.sub(r"</parameter>\s*\Z", "", arguments["path"])
            if "doubtful_call" in codes(reply):
                assert not reply.calls and "<" in arguments["path"]
                return
        assert calls(reply) == [("save", arguments)]
