"""The benchmark of wide drafts replays each turn faithfully, and reports each part of it."""

import json
import random
import re
import subprocess
import sys

import pytest

from benchmarks.replay import KINDS
from benchmarks.versions import vllm_before
from benchmarks.wide_drafts import built_in_turns, drafted_steps
from tests.recipes import ROOT

DRIFTED = "Hm.\n</think>\n\n<tool_call>\n<function=start_timer>\n<parameter minutes>\n12"

pytestmark = pytest.mark.skipif(vllm_before("0.36"), reason="it drives the engine of vLLM 0.36")


@pytest.mark.parametrize("width", [3, 15])
def test_the_steps_write_the_turn_and_sample_one_token_past_the_right_drafts(width):
    tokens = list(range(500))
    steps = list(drafted_steps(tokens, width, random.Random(0)))
    assert [token for step in steps for token in step.sampled] == tokens
    for drafts, (*right, last) in steps[1:-1]:
        assert len(drafts) == width and drafts[: len(right)] == right and [last] != drafts[len(right) :][:1]
    assert 2 < len(tokens) / len(steps) < 5


@pytest.mark.long
def test_the_command_times_each_part_and_leaves_out_a_turn_that_is_refused(tmp_path):
    """In a process of its own, because a configuration fixes vLLM's platform for good."""
    tools, reply = built_in_turns()[0]
    texts = [reply.text.replace("</think>\n\n", f"</think>\n\n{'I will do that now. ' * 9}"), DRIFTED]
    texts.append(built_in_turns()[2].reply.text)
    messages = [{"role": "assistant", "raw": text, "raw_starts_in_reasoning": True} for text in texts]
    (tmp_path / "turns.jsonl").write_text(json.dumps({"tools": tools, "messages": messages}))
    command = [sys.executable, "-m", "benchmarks.wide_drafts", tmp_path / "turns.jsonl", "--drafts=7", "--rounds=1"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert result.returncode == 0, result.stderr
    assert "Turns: 3, less 1 that a grammar refuses" in result.stdout
    for part in (*KINDS, "whole turns"):
        assert re.search(rf"\| {part} +\| [\d,.]+ / [\d,.]+ \(", result.stdout), part
