"""outputs.jsonl: model-written and model-labelled outputs, of the kinds that users have reported."""

import json
from pathlib import Path

import pytest

from tests.parsing.reading import calls, read

CASES = [json.loads(line) for line in Path(__file__).with_name("outputs.jsonl").read_text("utf-8").splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_output_is_read_as_meant(case):
    thinking = [("open", "")] if case.get("starts_in_reasoning") else [("closed", ""), ("open", "Hm.\n</think>\n\n")]
    for reasoning, lead in thinking:
        reply = read(lead + case["text"], case["tools"], cut=case["finish"] == "length", reasoning=reasoning)
        assert json.dumps(calls(reply)) == json.dumps([(call["name"], call["arguments"]) for call in case["calls"]])
        assert case["content"] in (None, reply.content)
        if case["kind"] in ("canonical", "tags-in-value"):
            assert reply.problems == []
        if case["kind"].endswith("drift") and case["calls"]:
            assert reply.problems and all(problem.repaired for problem in reply.problems)
