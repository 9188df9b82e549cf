import json
import random
import sys

import pytest
import xgrammar

from benchmarks import traffic
from benchmarks.conversations import read_conversations
from benchmarks.scripted import load_tokenizer
from hermes_xml.cli.errors import CommandError
from hermes_xml.grammar import render_call
from tests.samples import tool

# The small vocabulary has a token for each byte.
LIMIT = 6000
TOOLS = [tool("tide", {"days": {"type": "integer"}})]
LOOP = "Wait, let me check that again.\n" * 200
RAMBLE = "".join(random.Random(0).choices("abcdefgh \n", k=LIMIT))
RESULT = {"role": "tool", "content": "Six."}


def calling(days, **fields):
    return {"role": "assistant", "tool_calls": [{"function": {"name": "tide", "arguments": {"days": days}}}], **fields}


def raw(text, **fields):
    return {"role": "assistant", "raw": text, **fields}


@pytest.fixture
def measure(tmp_path):
    tokenizer = load_tokenizer("small")
    pieces = [tokenizer.id_to_token(token) for token in range(tokenizer.get_vocab_size())]
    vocabulary = xgrammar.TokenizerInfo(pieces, xgrammar.VocabType.BYTE_LEVEL)

    def measure(tools=TOOLS, mask_every=1, **models):
        path = tmp_path / "turns.jsonl"
        path.write_text("\n".join(json.dumps({"model": m, "tools": tools, "messages": models[m]}) for m in models))
        settings = traffic.Settings(LIMIT, mask_every)
        return traffic.measure(read_conversations(path), settings, vocabulary, lambda text: tokenizer.encode(text).ids)

    return measure


def test_runaways_are_told_from_long_turns_that_ended_well(measure):
    result = measure(
        looping=[raw(LOOP[:LIMIT], raw_starts_in_reasoning=True)],
        rambling=[{"role": "assistant", "reasoning": RAMBLE}],
        recovering=[calling(1, reasoning=LOOP[:2790]), calling(2, reasoning=RAMBLE[:2790])],
        chanting=[raw(LOOP[:LIMIT])],
    )
    looping, rambling, recovering, chanting = result["models"].values()
    assert (looping["runaways"], looping["caught by reasoning_loop"], chanting["caught by answer_loop"]) == (1, 1, 1)
    assert LIMIT - 2300 < looping["saved by reasoning_loop"] < LIMIT - 2000
    assert (rambling["runaways"], rambling["caught by reasoning_limit"], rambling["saved by reasoning_limit"]) == (
        1,
        1,
        0,
    )
    assert (recovering["runaways"], recovering["touched by reasoning_loop"], recovering["equal calls"]) == (0, 1, 2)
    assert 500 < recovering["lost by reasoning_loop"] < 800
    assert [step["text"] for step in result["steps"]] == ["prose", "code"] and result["memory"]["megabytes"] > 0
    assert "| recovering | 0        | 0.0% " in traffic.report(result)


def test_calls_blocks_and_repeats_are_counted(measure):
    drifted = render_call("tide", {"days": 1}).replace("parameter=", "parameter ")
    result = measure(
        repeating=[calling(1), RESULT, calling(1), RESULT, calling(1), RESULT, calling(2)],
        faulty=[raw(drifted), calling("two"), calling("3")],
    )
    repeating, faulty = result["models"].values()
    assert [repeating[name] for name in ("equal calls", "repeated turns", "repeating conversations")] == [4, 1, 1]
    assert [faulty[name] for name in ("calls", "equal calls", "repaired turns", "failed turns")] == [2, 1, 1, 1]
    assert (faulty["blocked at form"], faulty["blocked at types"], faulty["wrongly blocked at types"]) == (1, 2, 0)
    assert [finding["message"] for finding in result["findings"]] == [4, 0, 1, 2]


def test_a_block_of_a_sound_turn_is_a_wrong_one(measure, monkeypatch):
    monkeypatch.setattr(traffic, "_ebnf", lambda *_: 'root ::= "no"')
    counts = measure(mask_every=2, model=[calling(days) for days in (1, 2, "three", 4)])["models"]["model"]
    assert (counts["turns"], counts["masked turns"], counts["wrongly blocked at form"]) == (4, 2, 2)
    assert (counts["wrongly blocked at types"], counts["blocked at types"]) == (1, 1)


def test_it_says_what_it_needs(measure, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["traffic"])
    with pytest.raises(CommandError, match="ARGS=FILE"):
        traffic.main()
    with pytest.raises(CommandError, match='no conversation has both "tools"'):
        measure(tools=[], model=[calling(1)])
    with pytest.raises(CommandError, match="line 1"):
        measure(tools=[{"type": "function", "function": {}}], model=[calling(1)])
