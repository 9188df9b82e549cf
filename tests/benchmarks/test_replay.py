import itertools
import json
import sys

import pytest

from benchmarks import drafts, results
from benchmarks.conversations import Reply
from benchmarks.replay import kinds_of_characters, replay
from hermes_xml.server.drafts import Correction
from tests.samples import TOOLS, call

OUTPUT = list(range(17))


class Counting:
    """A corrector that is sure that the output counts on. It notes how much it knew at each correction."""

    def __init__(self):
        self.length, self.knew = 0, []

    def extend(self, tokens):
        self.length += len(tokens)

    def correction(self, limit):
        self.knew.append(self.length)
        return Correction(self.length, (tuple(range(self.length, self.length + limit)),), min_match=0)


def test_a_pass_gives_its_right_drafts_and_one_token_more():
    assert replay(OUTPUT, lambda length: [length, length + 1, length + 2]) == [1, 4, 4, 4, 4]
    assert replay(OUTPUT[:6], lambda length: [length, 99, length + 2]) == [1, 2, 2, 1]


def test_a_correction_is_made_without_the_pass_in_flight():
    corrector = Counting()
    assert replay(OUTPUT, lambda _: [99] * 3, corrector) == [1, 4, 4, 4, 4]
    assert corrector.knew == [0, 1, 5, 9]


def test_kinds_of_text():
    text = f"Or {call('tide')}</think>So.{call('tide', port='Ely')}"
    kinds = kinds_of_characters(Reply(0, text, starts_in_reasoning=True))
    runs = [(kind, len(list(run))) for kind, run in itertools.groupby(kinds)]
    assert [kind for kind, _ in runs] == ["reasoning", "prose", "markup", "values", "markup"]
    assert runs[1][1] == runs[3][1] == 3


@pytest.fixture
def bench(tmp_path, monkeypatch):
    def run(*rows):
        (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        monkeypatch.setattr(results, "RESULTS", tmp_path)
        monkeypatch.setattr(sys, "argv", ["drafts", str(tmp_path / "rows.jsonl"), "--acceptance", "0.5"])
        drafts.main()
        return json.loads((tmp_path / "drafts.json").read_text())

    return run


def test_conversations_are_replayed_by_kind_on_a_fresh_server_and_a_warm_one(bench):
    function = {"name": "tide", "arguments": {"port": "Ely"}}
    reply = {"role": "assistant", "reasoning": "The user asks for a tide.", "tool_calls": [{"function": function}]}
    result = bench(*[{"tools": TOOLS, "messages": [{"role": "user", "content": "Hi."}, reply]}] * 3)
    assert result["Calls"]["fresh"]["ratio"] > 1.1
    assert result["Reasoning"]["fresh"]["ratio"] == pytest.approx(1)
    assert result["Reasoning"]["warm"]["suffix"] > 1.5 * result["Reasoning"]["fresh"]["suffix"]


def test_a_file_of_calls_is_replayed_too(bench):
    result = bench({"tools": TOOLS, "calls": [{"name": "tide", "arguments": {"port": "Ely"}}]})
    assert result["Calls"]["gain_over_mtp"] > 1.1
