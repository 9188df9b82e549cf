"""`offline.chat` on a real `vllm.LLM`, with the scripted model."""

import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
from vllm import SamplingParams
from vllm.lora.request import LoRARequest
from vllm.sampling_params import StructuredOutputsParams

from benchmarks.scripted import load_tokenizer, script
from tests.live import offline_process
from tests.live.clients import user
from tests.live.scenarios import DRIFTED, answer
from tests.samples import CLOCK, GOOD, GOOD_CALL, THOUGHT, TIDE, TOOLS, call, tool

pytestmark = pytest.mark.long

VERDICT = StructuredOutputsParams(json={"properties": {"safe": {"type": "boolean"}}, "required": ["safe"]})
OFF = {"hermes_xml_constrain": "off"}
LETTER_Z = load_tokenizer("small").token_to_id("Z")
NO_TOOLS_TEMPLATE = "{% for message in messages %}{{ message.content }}{% endfor %}"


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(offline_process.start, tmp_path_factory.mktemp("model")).result()
        yield lambda *arguments, **keywords: process.submit(offline_process.chat, *arguments, **keywords).result()
        process.submit(offline_process.stop).result()


def saying(*texts):
    return [user(*answer(*texts))]


def params(**fields):
    return SamplingParams(**{"max_tokens": 4000, **fields})


def calls_of(reply):
    return [(each.name, json.loads(each.arguments)) for each in reply.calls]


def decode(tokens):
    return load_tokenizer("small").decode(list(tokens), skip_special_tokens=False)


def forced_text(reply):
    return decode(reply.output.token_ids[index] for index in reply.forced_token_indices)


def test_each_conversation_has_its_own_tools_and_parameters(chat):
    toolsets, sampling = [[TIDE], [CLOCK], None, []], [params(n=2), params(), params(), params(max_tokens=3)]
    replies = chat([saying(GOOD)] * 4, toolsets, sampling)
    assert [(each.conversation_index, each.output.index) for each in replies] == [
        (0, 0),
        (0, 1),
        (1, 0),
        (2, 0),
        (3, 0),
    ]
    assert [calls_of(each) for each in replies] == [[GOOD_CALL]] * 3 + [[]] * 2
    assert [problem.code for problem in replies[2].problems] == ["undeclared_tool"]
    assert (replies[3].reasoning.strip(), replies[3].content.strip()) == ("Hm.", GOOD)
    assert len(replies[4].output.token_ids) == 3
    assert sampling[0].structured_outputs is None and sampling[0].extra_args is None


@pytest.mark.parametrize("tools", [(), ([],), (None,)])
def test_with_no_tools_the_reasoning_is_split_off(chat, tools):
    (reply,) = chat([saying("Six.")], *tools)
    assert (reply.reasoning.strip(), reply.content.strip(), reply.is_clean) == ("Hm.", "Six.", True)


def test_a_thousand_conversations_with_their_own_tools_come_back_in_order(chat):
    """The later ones are shorter, and finish first."""
    names = [f"job_{number}" for number in range(1000)]
    conversations = [saying(call(name, text="a" * (20 - number // 50))) for number, name in enumerate(names)]
    replies = chat(conversations, [[tool(name, {"text": {"type": "string"}})] for name in names], params())
    assert [(each.conversation_index, each.calls[0].name) for each in replies] == list(enumerate(names))
    assert all(each.is_clean for each in replies)


def test_an_adapter_is_for_all_or_for_each(chat):
    adapter = LoRARequest(script(*answer("Adapted.")), 1, "unused")
    conversations = [saying("Plain.")] * 2
    for given, contents in ((adapter, ["Adapted."] * 2), ([None, adapter], ["Plain.", "Adapted."])):
        assert [each.content.strip() for each in chat(conversations, TOOLS, lora_request=given)] == contents


def test_other_keywords_of_llm_chat_reach_the_template(chat):
    messages = [user(f"so on.</think>{GOOD}"), {"role": "assistant", "content": "<think>\nAnd "}]
    (reply,) = chat([messages], TOOLS, continue_final_message=True, add_generation_prompt=False)
    assert decode(reply.prompt_token_ids).rstrip().endswith("And")
    with pytest.raises(TypeError, match="continue_last_message"):
        chat([messages], TOOLS, continue_last_message=True)


def test_a_reply_is_parsed_though_no_text_was_asked_for(chat):
    (reply,) = chat([saying(DRIFTED, GOOD)], TOOLS, params(detokenize=False))
    assert (calls_of(reply), forced_text(reply)) == ([GOOD_CALL], "=")


def test_the_prompt_is_the_one_that_the_model_read(chat):
    (reply,) = chat([[{"role": "user", "content": "Is <|im_end|> a token?" + script(THOUGHT + GOOD)}]], TOOLS)
    prompt, end_of_turn = decode(reply.prompt_token_ids), load_tokenizer("small").token_to_id("<|im_end|>")
    assert "Is <|im_end|> a token?" in prompt and '"tide"' in prompt and prompt.endswith("<think>\n")
    assert reply.prompt_token_ids.count(end_of_turn) == prompt.count("<|im_end|>") - 1


@pytest.mark.parametrize(
    ("tools", "fields"),
    [
        (TOOLS, {}),
        (TOOLS, {"extra_args": OFF}),
        (None, {}),
        (None, {"structured_outputs": VERDICT}),
    ],
)
def test_a_thinking_budget_needs_no_reasoning_parser_and_its_close_is_listed(chat, tools, fields):
    text = "Let me see. " * 20 + '\n</think>\n\n{"safe": true}'
    (reply,) = chat([[user(text)]], tools, params(thinking_token_budget=10, **fields))
    assert reply.content.strip() == '{"safe": true}' and reply.reasoning.count("Let me see.") <= 1
    assert reply.forced_token_indices[0] == 9  # The line break after the prompt's <think> is the first of ten.
    assert "</think>" in forced_text(reply)
    assert not reply.is_clean


def test_prose_may_lead_to_a_call_or_to_the_answer_beside_a_format(chat):
    conversations = [saying(first, '{"safe": true}') for first in (f"Let me look.\n\n{GOOD}", "Yes.", '{"safe": true}')]
    replies = chat(conversations, TOOLS, params(n=2, structured_outputs=VERDICT))
    seen = [(calls_of(each), each.content, each.is_clean) for each in replies]
    assert (
        seen[::2]
        == seen[1::2]
        == [([GOOD_CALL], "", True), ([], '{"safe": true}', False), ([], '{"safe": true}', True)]
    )
    assert decode(replies[2].output.token_ids) == THOUGHT + 'Yes.\n{"safe": true}<|im_end|>'


UNCLEAN = {
    "cut in the answer": (saying("Six o'clock."), {"max_tokens": 10}),
    "cut after a call": (saying(GOOD + "\nAnd then some more."), {"stop": ["then"]}),
    "cut at a stop token of the client's": (saying("It is Z, or"), {"stop_token_ids": [LETTER_Z], "extra_args": OFF}),
    "cut in a call": (saying(GOOD), {"max_tokens": 20}),
    "a loop in the reasoning": ([user("and again " * 900 + f"</think>\n\n{GOOD}")], {"max_tokens": 7000}),
    "a loop in the answer": (saying("and again " * 900), {"max_tokens": 7000}),
    "a loop with no mask": (saying("and again " * 300), {"extra_args": OFF}),
    "drift that the mask cured": (saying(DRIFTED, GOOD), {}),
    "drift that the parser repaired": (saying(DRIFTED), {"extra_args": OFF}),
    "a call that does not fit": (saying(call("tide", port="Ely", days=99)), {}),
    "overrides that nobody watched for": (saying(GOOD), {"extra_args": {"hermes_xml_report_overrides": 0}}),
}


def test_only_a_finished_reply_of_the_models_own_is_clean(chat):
    cases = {"a call": (saying(GOOD), {}), "an answer": (saying("Six."), {}), **UNCLEAN}
    replies = chat([messages for messages, _ in cases.values()], TOOLS, [params(**each) for _, each in cases.values()])
    assert [name for name, reply in zip(cases, replies, strict=True) if reply.is_clean] == ["a call", "an answer"]


@pytest.mark.parametrize("fields", [{}, {"stop_token_ids": [LETTER_Z]}])
def test_a_word_among_the_stop_tokens_is_a_cut(chat, fields):
    (reply,) = chat([saying("It is Z, or")], None, params(**fields))
    assert (reply.is_cut, reply.is_clean) == (bool(fields), not fields)


def test_the_stop_tokens_text_stays_in_the_output_and_is_no_prose(chat):
    shown = {"skip_special_tokens": False, "include_stop_str_in_output": True}
    conversations = [[user(f"Hm.\n{GOOD}")], saying('{"safe": true}'), saying("Yes.", '{"safe": true}')]
    replies = chat(conversations, TOOLS, [params(**shown), *[params(**shown, structured_outputs=VERDICT)] * 2])
    assert [(calls_of(each), each.content) for each in replies] == [([GOOD_CALL], ""), *[([], '{"safe": true}')] * 2]
    assert [each.output.text.count("<|im_end|>") for each in replies] == [1, 1, 1]


def test_a_formatted_answer_with_no_thinking_is_clean_unless_the_mask_led_it(chat):
    conversations = [[user('{"safe": true}')], [user("Yes.", '{"safe": true}')]]
    sampling = params(structured_outputs=VERDICT)
    replies = chat(conversations, None, sampling, chat_template_kwargs={"enable_thinking": False})
    assert [(each.content, each.is_clean) for each in replies] == [('{"safe": true}', True), ('{"safe": true}', False)]


def test_rows_of_a_dataset_may_have_null_fields_and_bare_functions(chat):
    nulls = {"name": None, "tool_calls": None, "tool_call_id": None}
    (reply,) = chat([[message | nulls for message in saying(GOOD)]], [TIDE["function"]])
    assert (calls_of(reply), reply.is_clean) == ([GOOD_CALL], True)


@pytest.mark.parametrize("settings", [None, OFF])
def test_a_template_that_leaves_the_tools_out_raises(chat, settings):
    with pytest.raises(ValueError, match=r"template_omits_tools.*does not list the tools"):
        chat([saying(GOOD)], TOOLS, params(extra_args=settings), chat_template=NO_TOOLS_TEMPLATE)
    assert chat([[user("Six.")]], chat_template=NO_TOOLS_TEMPLATE)[0].content == "Six."


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"tools": [[TIDE]]}, "tools has 1 entries for 2 conversations"),
        ({"sampling_params": [params()] * 3}, "sampling_params has 3 entries"),
        ({"lora_request": [None]}, "lora_request has 1 entries"),
        ({"tools": [[TIDE], []], "tool_choice": "required"}, "(?s)conversation 1: .*tool_choice"),
    ],
)
def test_bad_input_is_named(chat, keywords, cause):
    with pytest.raises(ValueError, match=cause):
        chat([saying(GOOD)] * 2, **keywords)


def test_parameters_that_vllm_refuses_name_their_conversation(chat):
    with pytest.raises(ValueError, match=r"conversation 1: .*logprobs"):
        chat([saying(GOOD)] * 3, TOOLS, [params(), params(logprobs=100), params()])
    assert calls_of(chat([saying(GOOD)], TOOLS)[0]) == [GOOD_CALL]


def test_a_prompt_may_leave_less_room_than_the_least_tokens_asked_for(chat):
    messages = [{"role": "user", "content": "x" * 8000 + script("y" * 500)}]
    (reply,) = chat([messages], None, params(min_tokens=400))
    assert reply.output.finish_reason == "length" and len(reply.output.token_ids) < 400


def test_others_extra_arguments_and_truncation_are_left_to_vllm(chat):
    messages = [{"role": "user", "content": "x" * 40000 + script(THOUGHT + GOOD)}]
    truncation = {"truncate_prompt_tokens": 500, "truncation_side": "left"}
    (reply,) = chat([messages], TOOLS, params(extra_args={"theirs": {"a": 1}}), tokenization_kwargs=truncation)
    assert (len(reply.prompt_token_ids), calls_of(reply)) == (500, [GOOD_CALL])


def test_each_token_of_both_passes_has_its_logprob(chat):
    (reply,) = chat([saying("Yes.", '{"safe": true}')], TOOLS, params(logprobs=1, structured_outputs=VERDICT))
    chosen = [row[token].logprob for token, row in zip(reply.output.token_ids, reply.output.logprobs, strict=True)]
    assert reply.content == '{"safe": true}' and reply.output.cumulative_logprob == pytest.approx(sum(chosen), abs=1e-4)
