"""The processor's overrides and special tokens, on Qwen3.6's added tokens and scores that the tests write."""

import pytest
import torch
from tokenizers import AddedToken, Tokenizer
from transformers import PreTrainedTokenizerFast

from benchmarks.scripted import load_tokenizer
from hermes_xml.grammar import Override, Turn, read_tools, render_call
from hermes_xml.logits import ToolCallLogitsProcessor
from hermes_xml.parsing import parse

PROPERTIES = {"note": {"type": "string"}, "count": {"type": "integer"}, "tags": {"items": {"type": "string"}}}
TOOLS = read_tools([{"name": "log", "parameters": {"type": "object", "properties": PROPERTIES}}])
NOTE = "<tool_call>\n<function=log>\n<parameter=note>\n"
CALL = render_call("log", {"note": "café", "count": 213})
PROMPT = [7]


def new_tokenizer():
    core = Tokenizer.from_str(load_tokenizer("small").to_str())
    return PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<|im_end|>", pad_token="<|endoftext|>")


TOKENIZER = new_tokenizer()


def spelled(text):
    return [token for character in text for token in TOKENIZER.encode(character)]


def write(processor, tokens, wishes=None):
    """Feed `tokens` as the model's choices, under its `wishes` by position. Returns what may follow."""
    for length, token in enumerate([*tokens, None]):
        scores = torch.zeros(1, len(TOKENIZER))
        if length in (wishes or {}):
            scores[0, TOKENIZER.convert_tokens_to_ids(wishes[length])] = 1
        allowed = processor(torch.tensor([PROMPT + tokens[:length]]), scores)[0].isfinite()
        assert token is None or allowed[token]
    return set(TOKENIZER.convert_ids_to_tokens(allowed.nonzero().flatten().tolist()))


def test_a_steered_value_reaches_the_parser_at_its_character():
    processor, tokens = ToolCallLogitsProcessor(TOKENIZER, TOOLS, Turn(level="types")), TOKENIZER.encode(CALL)
    before = CALL[: CALL.index("213") + 3]
    write(processor, tokens, {len(TOKENIZER.encode(before)): "k"})
    overrides = processor.overrides(PROMPT + tokens)
    assert overrides == [Override(len(before), "k")]
    (problem,) = parse(CALL, TOOLS, overrides=overrides).problems
    assert (problem.code, problem.key, problem.wanted) == ("steered_value", "count", "k")


def test_a_call_that_needed_no_help_has_no_overrides():
    for level in ("off", "form", "types"):
        processor = ToolCallLogitsProcessor(TOKENIZER, TOOLS, Turn(level=level))
        write(processor, TOKENIZER.encode(CALL))
        assert processor.overrides(PROMPT + TOKENIZER.encode(CALL)) == []


def test_only_a_whole_row_is_taken():
    processor, tokens = ToolCallLogitsProcessor(TOKENIZER, TOOLS), TOKENIZER.encode(CALL)
    write(processor, tokens)
    for wrong in (tokens, [PROMPT + tokens]):
        with pytest.raises(ValueError, match="with its prompt"):
            processor.overrides(wrong)


@pytest.mark.parametrize("stop", ["<|im_end|>", "<|endoftext|>"])
def test_neither_stop_token_ends_a_turn_before_its_required_call(stop):
    processor = ToolCallLogitsProcessor(TOKENIZER, TOOLS, Turn(required=True))
    for text in ("", NOTE):
        assert stop not in write(processor, TOKENIZER.encode(text))
    assert stop in write(processor, TOKENIZER.encode(CALL), {0: stop})
    assert processor.overrides(PROMPT + TOKENIZER.encode(CALL)) == [Override(0, "")]


def test_the_stop_tokens_can_be_named():
    processor = ToolCallLogitsProcessor(TOKENIZER, TOOLS, stop_tokens=TOKENIZER.convert_tokens_to_ids("<tts_pad>"))
    assert write(processor, spelled("Hi")) & {"<tts_pad>", "<|im_end|>"} == {"<tts_pad>"}
    with pytest.raises(ValueError, match="stop_tokens"):
        ToolCallLogitsProcessor(TOKENIZER, TOOLS, stop_tokens=[])


@pytest.mark.parametrize("start", [NOTE, '<tool_call>\n<function=log>\n<parameter=tags>\n["'])
def test_a_value_holds_no_special_token_but_may_spell_one(start):
    special = {token.content for token in TOKENIZER.added_tokens_decoder.values() if token.special}
    tokens = TOKENIZER.encode(start) + spelled("<|view <|im_end|> <|audio_pad|>")
    allowed = write(ToolCallLogitsProcessor(TOKENIZER, TOOLS), tokens)
    assert "<|audio_pad|>" in special
    assert not allowed & special
    assert "<|fim_prefix|>" in allowed


def test_tags_that_a_tokenizer_makes_special_can_be_written():
    tokenizer = new_tokenizer()
    tokenizer.add_tokens([AddedToken("<tool_call>", special=True)], special_tokens=True)
    assert "<tool_call>" in write(ToolCallLogitsProcessor(tokenizer, TOOLS, Turn(required=True)), [])
