"""The logits processor inside transformers' `generate`, with a real small model."""

import json
import re
from itertools import product
from pathlib import Path

import jsonschema
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from hermes_xml.grammar import Override, ToolError, Turn, read_tools, render_call
from hermes_xml.logits import ToolCallLogitsProcessor
from hermes_xml.parsing import parse

pytestmark = pytest.mark.long

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SCHEMA = {"type": "object", "properties": {"state": {"enum": ["on", "off"]}}, "required": ["state"]}
TOOLS = [{"name": "lamp", "parameters": SCHEMA}]
ONE_CALL = Turn(level="types", required=True, max_calls=1)
CALL = render_call("lamp", {"state": "on"})


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """On a busy machine torch's threads spend far longer waiting for each other than computing."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(MODEL, padding_side="left")


@pytest.fixture(scope="module")
def model(tokenizer):
    """Its vocabulary is padded past the tokenizer's, as Qwen's is."""
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    model.resize_token_embeddings(len(tokenizer) + 100, mean_resizing=False)
    return model


@pytest.fixture(scope="module")
def processor(tokenizer):
    """One for all tests: each is then a test of reuse too."""
    return ToolCallLogitsProcessor(tokenizer, TOOLS, ONE_CALL)


@pytest.fixture
def generate(tokenizer, model):
    """It also holds each row's overrides against those found by hand."""

    def generate(questions, processors, max_new_tokens=90, **options):
        chats = [[{"role": "user", "content": question}] for question in questions]
        inputs = tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, padding=True, return_dict=True, return_tensors="pt"
        )
        torch.manual_seed(0)
        output = model.generate(**inputs, logits_processor=processors, max_new_tokens=max_new_tokens, **options)
        start = inputs["input_ids"].shape[1]
        paddings = (inputs["attention_mask"] == 0).sum(dim=1).repeat_interleave(len(output) // len(questions))
        for processor, (row, padding) in product(processors, zip(output, paddings.tolist(), strict=True)):
            assert (
                processor.overrides(row) == overridden_by_hand(model, tokenizer, row[padding:], start - padding) != []
            )
        return tokenizer.batch_decode(output[:, start:], skip_special_tokens=True)

    return generate


def assert_valid_calls(texts, number):
    assert len(texts) == number
    for text in texts:
        (call,) = parse(text, read_tools(TOOLS)).calls
        assert call.name == "lamp", text
        jsonschema.validate(json.loads(call.arguments), SCHEMA)


def allowed_after(processor, tokenizer, text, width=None, scores=None):
    """The tokens that stay possible once `generate` has written `text`."""
    tokens = [7, *tokenizer.encode(text)]
    scores = torch.zeros(1, width or len(tokenizer)) if scores is None else scores
    for length in range(1, len(tokens) + 1):
        masked = processor(torch.tensor([tokens[:length]]), scores)
    return set(masked[0].isfinite().nonzero().flatten().tolist())


def overridden_by_hand(model, tokenizer, sequence, start):
    """One forward pass over a finished row gives the top tokens, and a new processor says which were forbidden."""
    with torch.no_grad():
        tops = model(sequence[None]).logits[0, :, : len(tokenizer)].argmax(dim=1).tolist()
    processor, found = ToolCallLogitsProcessor(tokenizer, TOOLS, ONE_CALL), []
    for length in range(start, len(sequence)):
        top = tops[length - 1]
        if processor(sequence[None, :length], torch.zeros(1, len(tokenizer)))[0, top].isneginf():
            wanted = "" if top == tokenizer.eos_token_id else tokenizer.decode([top])
            found.append(Override(len(tokenizer.decode(sequence[start:length])), wanted))
        if sequence[length] == tokenizer.eos_token_id:
            break
    return found


def test_the_model_makes_no_call_unaided(generate):
    assert "<function=" not in generate(["Lamp on."], [], max_new_tokens=6)[0]


def test_a_sampled_batch_with_left_padding(generate, processor):
    questions = ["Lamp on.", "It is late, and I would like to sleep. Please turn the lamp off."]
    assert_valid_calls(generate(questions, [processor], do_sample=True, temperature=1.5, num_return_sequences=2), 4)


def test_beam_search(generate, processor):
    assert_valid_calls(generate(["Lamp on."], [processor], num_beams=2, num_return_sequences=2), 2)


def test_prompt_lookup_steps_back_over_refused_drafts(generate, processor):
    question = f"Write this again:\n{render_call('lamp', {'state': 'dim'})}"
    assert_valid_calls(generate([question], [processor], prompt_lookup_num_tokens=5), 1)


def test_an_assistants_own_wishes_are_not_reported(generate, processor, model):
    assistant = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32, num_hidden_layers=2)
    assistant.resize_token_embeddings(model.config.vocab_size, mean_resizing=False)
    assert_valid_calls(generate(["Lamp on."], [processor], assistant_model=assistant), 1)


def test_tokens_past_the_tokenizer_are_never_allowed(tokenizer):
    in_prose = allowed_after(ToolCallLogitsProcessor(tokenizer, TOOLS), tokenizer, "Hello", len(tokenizer) + 100)
    assert len(in_prose) > 0.9 * len(tokenizer)
    assert max(in_prose) < len(tokenizer)


def test_a_finished_row_can_only_stop(processor, tokenizer):
    for text in (CALL, CALL + tokenizer.eos_token, CALL + tokenizer.eos_token + "<|endoftext|>"):
        assert tokenizer.eos_token_id in allowed_after(processor, tokenizer, text)
    assert allowed_after(processor, tokenizer, CALL + tokenizer.eos_token) == {tokenizer.eos_token_id}
    assert tokenizer.eos_token_id not in allowed_after(processor, tokenizer, CALL[:30])


def test_a_prompt_that_extends_the_last_reply_starts_a_new_turn(processor, tokenizer):
    at_start = allowed_after(processor, tokenizer, "")
    allowed_after(processor, tokenizer, CALL)
    next_prompt = torch.tensor([[7, *tokenizer.encode(f"{CALL}<|im_end|>Done. And again?")]])
    assert (
        set(processor(next_prompt, torch.zeros(1, len(tokenizer)))[0].isfinite().nonzero().flatten().tolist())
        == at_start
    )


def test_the_grammar_wins_over_a_processor_that_bans_everything(processor, tokenizer):
    banned = torch.full((1, len(tokenizer)), -torch.inf)
    assert allowed_after(processor, tokenizer, "", scores=banned) == allowed_after(processor, tokenizer, "")


def test_the_level_off_masks_nothing(tokenizer):
    processor = ToolCallLogitsProcessor(tokenizer, read_tools(TOOLS), Turn(level="off", required=True))
    assert len(allowed_after(processor, tokenizer, "")) == len(tokenizer)


def test_a_named_tool_that_is_missing_is_refused(tokenizer):
    with pytest.raises(ToolError, match="fan"):
        ToolCallLogitsProcessor(tokenizer, TOOLS, Turn(tool="fan"))


def test_the_example_in_the_docs(capsys):
    page = (Path(__file__).parents[2] / "docs/python-api.md").read_text().partition("## With transformers")[2]
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    expected = r"""set_lamp \{"state": "(on|off)"\}\n"""
    assert re.fullmatch(expected, capsys.readouterr().out)


@pytest.mark.parametrize("options", [{}, {"prompt_lookup_num_tokens": 3}])
def test_a_budget_closes_the_reasoning_which_is_no_override(tokenizer, model, options):
    turn = Turn(level="types", required=True, max_calls=1, reasoning="open")
    mask = ToolCallLogitsProcessor(tokenizer, TOOLS, turn, thinking_token_budget=6)
    inputs = tokenizer("<think>\nThe lamp is on, the lamp is on, and the", return_tensors="pt")
    (row,) = model.generate(**inputs, logits_processor=[mask], max_new_tokens=60, **options)
    text = tokenizer.decode(row[inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    assert mask.close_reason(row) == "thinking_budget"
    assert [call.name for call in parse(text, read_tools(TOOLS), reasoning="open").calls] == ["lamp"]
    assert min(offset for offset, _ in mask.overrides(row)) >= text.index("</think>") + len("</think>")
