"""Qwen3.6's added tokens, which the scripted model's vocabulary has, and its two stop tokens."""

import pytest

from benchmarks.scripted.vocabulary import END_OF_TEXT, STOP_TOKENS
from tests.live.clients import ask
from tests.live.scenarios import answer
from tests.samples import GOOD, GOOD_CALL, call


@pytest.mark.parametrize("text", ["<|audio_pad|>", "<tts_pad>", "<|box_end|>", "<|im_start|>", *STOP_TOKENS, "<|view"])
def test_a_special_token_is_refused_in_a_value_and_its_spelling_is_not(server, text):
    """The model tries the token first, which the detokenizer would drop, and then spells it."""
    got = ask(server, answer(call("tide", port=f"a {text} b")))
    assert got.calls == [("tide", {"port": f"a {text} b"})]


@pytest.mark.parametrize("stop", STOP_TOKENS)
def test_no_stop_token_ends_a_required_turn(drafting_server, stop):
    got = ask(drafting_server, [f"Hm.{stop}</think>{GOOD}"], choice="required")
    assert (got.reasoning, got.calls) == (f"Hm.{stop}", [GOOD_CALL])


@pytest.mark.parametrize("choice", ["auto", "required"])
def test_the_second_stop_token_ends_a_finished_turn(drafting_server, choice):
    got = ask(drafting_server, answer(f"{GOOD}{END_OF_TEXT}More."), choice=choice)
    assert (got.content, got.calls, got.finish, got.problems) == ("", [GOOD_CALL], "tool_calls", [])
