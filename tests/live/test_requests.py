"""Conversations, sampling options and bad input on a real server."""

import json
import re
from contextlib import nullcontext
from itertools import islice

import anthropic
import openai
import pytest

from benchmarks.scripted import MODEL, load_tokenizer, script
from benchmarks.versions import vllm_before
from hermes_xml.cli.main import main
from hermes_xml.protocol.refused_call import REFUSED_NAME
from hermes_xml.protocol.xargs import CONTEXT_ID
from tests.live.clients import ROUTES, ask, openai_client, user
from tests.live.scenarios import DRIFTED, TYPES, answer, level
from tests.samples import CLOCK_CALL, GOOD, GOOD_CALL, THOUGHT, TIDE, TOOLS, call, tool

streamed_and_not = pytest.mark.parametrize("stream", [False, True])
on_every_route = pytest.mark.parametrize("route", ROUTES)

FORCED = "hermes_xml_forced_token_indices"
VERDICT = {"type": "object", "properties": {"safe": {"type": "boolean"}}, "required": ["safe"]}
FORMATS = {
    "chat": {"response_format": {"type": "json_schema", "json_schema": {"name": "verdict", "schema": VERDICT}}},
    "responses": {"text": {"format": {"type": "json_schema", "name": "verdict", "schema": VERDICT}}},
}


def sent_back(route, reply):
    """The reply as an agent puts it into the history, and a result for each call."""
    if route == "chat":
        message = reply.choices[0].message
        results = [{"role": "tool", "tool_call_id": each.id, "content": "06:10"} for each in message.tool_calls or []]
        return [message.model_dump(exclude_none=True), *results]
    if route == "responses":
        calls = [item for item in reply.output if item.type == "function_call"]
        results = [{"type": "function_call_output", "call_id": each.call_id, "output": "06:10"} for each in calls]
        return [*(item.model_dump(exclude_none=True) for item in reply.output), *results]
    calls = [block for block in reply.content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": each.id, "content": "06:10"} for each in calls]
    blocks = [block.model_dump(exclude_none=True) for block in reply.content]
    return [{"role": "assistant", "content": blocks}, {"role": "user", "content": results or "Go on."}]


@on_every_route
@streamed_and_not
def test_an_agent_loop_sends_calls_and_results_back(server, route, stream):
    history = [user("")]
    for text, calls in ((f"{GOOD}\n{call('clock')}", [GOOD_CALL, CLOCK_CALL]), (GOOD, [GOOD_CALL]), ("Six.", [])):
        got = ask(server, answer(text), route, stream, history=history)
        assert got.calls == calls
        history += sent_back(route, got.raw)
    assert got.content.strip() == "Six."


@on_every_route
def test_a_cut_turn_can_be_replayed(server, route):
    cut = ask(server, answer(call("tide", port="Ely" * 99)), route, stream=True, limit=60)
    assert cut.cut
    assert ask(server, answer(GOOD), route, history=[user(""), *sent_back(route, cut.raw)]).calls == [GOOD_CALL]


def test_a_cut_item_can_be_replayed(server):
    cut = {"type": "function_call", "call_id": "1", "name": "tide", "arguments": '{"port": "El'}
    history = [user(""), cut, {"type": "function_call_output", "call_id": "1", "output": "cut"}]
    assert ask(server, answer(GOOD), "responses", history=history).calls == [GOOD_CALL]


@streamed_and_not
def test_each_of_several_choices_is_masked_and_read_alone(drafting_server, stream):
    first = call("tidal", port="Ely")
    texts = answer(f"{first}\n{call('tide', port='Ely', days='x')}", f"{first}\n{GOOD}")
    choices = ask(drafting_server, texts, stream=stream, n=3, temperature=1, **TYPES)
    assert [(each.calls, each.finish, each.problems) for each in choices] == [
        ([("tidal", {"port": "Ely"}), GOOD_CALL], "tool_calls", ["undeclared_tool", "steered_value"])
    ] * 3


@streamed_and_not
def test_a_stop_string_that_never_comes_changes_nothing(server, stream):
    got = ask(server, answer(f"See.\n{GOOD}"), stream=stream, stop=["</parameter>!", "<tool_call>!"])
    assert (got.content.strip(), got.calls) == ("See.", [GOOD_CALL])


@streamed_and_not
def test_a_stop_string_inside_a_value_gives_no_shorter_call(server, stream):
    got = ask(server, answer(call("tide", port="Ely STOP more")), stream=stream, stop=["STOP"])
    assert [name for name, _ in got.calls] == [REFUSED_NAME]
    assert "cut_call" in got.problems
    assert got.finish == "stop"


@streamed_and_not
def test_every_token_has_its_logprob(drafting_server, stream):
    usage = {"stream_options": {"include_usage": True}} if stream else {}
    got = ask(drafting_server, answer(f"A\n{GOOD}B"), stream=stream, logprobs=True, top_logprobs=1, **usage)
    assert got.calls == [GOOD_CALL]
    assert len(got.raw.choices[0].logprobs.content) == got.raw.usage.completion_tokens


def test_logprobs_are_taken_after_the_mask(server):
    got = ask(server, ["</think>" + call("clock")], choice="clock", logprobs=True, top_logprobs=3)
    (inside_name,) = [each for each in got.raw.choices[0].logprobs.content if each.token == "k"]
    assert [each.logprob for each in inside_name.top_logprobs] == [0, -9999, -9999]


@pytest.mark.parametrize("route", FORMATS)
@streamed_and_not
@pytest.mark.parametrize("first", ["Yes.", '{"safe": 1}', '{"safe": true}'])
def test_an_answer_beside_tools_fits_its_format_whatever_came_first(drafting_server, route, stream, first):
    reply = ask(drafting_server, answer(first, '{"safe": true}'), route, stream, **FORMATS[route])
    assert (json.loads(reply.content), reply.calls, reply.problems) == ({"safe": True}, [], [])
    assert reply.reasoning.replace("\n", "") == ("Hm." if "true" in first else f"Hm.{first}")


@pytest.mark.parametrize("route", FORMATS)
@streamed_and_not
def test_prose_may_lead_to_a_call_beside_a_format(server, route, stream):
    reply = ask(server, answer(f"Let me look.\n\n{GOOD}", '{"safe": true}'), route, stream, **FORMATS[route])
    assert (reply.calls, reply.content, reply.problems) == ([GOOD_CALL], "", [])
    assert reply.reasoning.endswith("Let me look.")


@streamed_and_not
def test_both_passes_share_the_token_limit_and_the_usage(server, stream):
    texts, first_pass = answer("Yes.", '{"safe": true}'), len("Hm.\n") + len("\n\nYes.") + 2
    fields = FORMATS["chat"] | ({"stream_options": {"include_usage": True}} if stream else {})
    plain = ask(server, texts).raw.usage
    usage = ask(server, texts, stream=stream, **fields).raw.usage
    assert (plain.completion_tokens, usage.prompt_tokens) == (first_pass, plain.prompt_tokens)
    assert usage.completion_tokens == first_pass + len('{"safe": true}') + 1
    for limit in (first_pass, first_pass + 3):
        cut = ask(server, texts, stream=stream, limit=limit, **fields)
        assert (cut.finish, cut.raw.usage.completion_tokens) == ("length", limit)


@streamed_and_not
def test_a_loop_in_each_second_pass_is_ended(server, stream):
    looping = '{"why": "' + "and again " * 400
    texts = answer("Yes.", looping)
    got = ask(server, texts, stream=stream, limit=3900, n=2, temperature=1, response_format={"type": "json_object"})
    assert [(each.cut, each.problems, each.content[:19]) for each in got] == [
        (False, ["answer_loop"], looping[:19])
    ] * 2


@streamed_and_not
@pytest.mark.parametrize("fields", [{"n": 3}, {"n": 1, "kv_transfer_params": {"do_remote_prefill": False}}])
def test_each_choice_beside_a_format_has_its_call_or_its_answer(drafting_server, stream, fields):
    def choices(first):
        texts = answer(first, '{"safe": true}')
        got = ask(drafting_server, texts, stream=stream, temperature=1, **FORMATS["chat"], **fields)
        return [(each.calls, each.content, each.finish, each.problems) for each in got]

    assert choices(f"Let me look.\n\n{GOOD}") == [([GOOD_CALL], "", "tool_calls", [])] * fields["n"]
    assert choices("Yes.") == [([], '{"safe": true}', "stop", [])] * fields["n"]


def test_a_stop_string_ends_a_turn_before_its_second_pass(server):
    got = ask(server, answer("Yes. END", '{"safe": true}'), stop=["END"], **FORMATS["chat"])
    assert (got.content, got.finish) == ("Yes.", "stop")


@streamed_and_not
def test_a_second_pass_keeps_the_logprobs_of_a_response(server, stream):
    fields = {"include": ["message.output_text.logprobs"], "top_logprobs": 1, **FORMATS["responses"]}
    assert ask(server, answer("Yes.", '{"safe": true}'), "responses", stream, **fields).content == '{"safe": true}'


def test_a_format_beside_tools_is_not_rendered_for_another_server(drafting_server):
    client = openai_client(drafting_server.url).with_options(default_headers={"Connection": "close"})
    body = {"model": MODEL, "messages": [user(GOOD)], "tools": TOOLS, **FORMATS["chat"]}
    with pytest.raises(openai.BadRequestError, match="takes a second pass"):
        client.post("/chat/completions/render", body=body, cast_to=object)
    assert client.post("/chat/completions/render", body=body | {"tool_choice": "required"}, cast_to=object)


def test_at_types_the_mask_allows_only_calls_or_the_answer(server):
    got = ask(server, answer("Yes.", '{"safe": true}'), **FORMATS["chat"], **TYPES)
    assert (got.content, got.reasoning.strip()) == ('{"safe": true}', "Hm.")


def forced_texts(server, texts, stream, **fields):
    """For each of two choices. The client's accumulator keeps no token ids, so a stream is read chunk by chunk."""
    body = {"n": 2, "temperature": 1, "max_tokens": 300, "return_token_ids": True, **fields}
    reply = openai_client(server.url).chat.completions.create(
        model=MODEL, messages=[user(*texts)], tools=TOOLS, stream=stream, extra_body=body
    )
    tokens, forced = ([], []), {}
    for choice in (choice for chunk in (reply if stream else [reply]) for choice in chunk.choices):
        tokens[choice.index].extend(choice.model_extra.get("token_ids") or ())
        if choice.finish_reason:
            forced[choice.index] = [tokens[choice.index][index] for index in choice.model_extra[FORCED]]
    return [[load_tokenizer("small").decode([token], False) for token in each] for each in forced.values()]


@streamed_and_not
@pytest.mark.parametrize(
    ("texts", "fields", "forced"),
    [
        (answer(GOOD), {}, []),
        (answer(DRIFTED, GOOD), {}, ["="]),
        (answer(DRIFTED, GOOD), level("off"), []),
        (answer("Yes.", '{"safe": true}'), FORMATS["chat"], ["\n", "{"]),
    ],
)
def test_token_ids_come_with_those_that_the_mask_chose(drafting_server, stream, texts, fields, forced):
    assert forced_texts(drafting_server, texts, stream, **fields) == [forced] * 2


def test_forced_tokens_are_listed_only_beside_token_ids_and_where_they_are_known(server):
    assert FORCED not in ask(server, answer(GOOD)).raw.choices[0].model_extra
    unwatched = ask(server, answer(GOOD), return_token_ids=True, vllm_xargs={"hermes_xml_report_overrides": 0})
    assert unwatched.raw.choices[0].model_extra[FORCED] is None


@pytest.mark.parametrize("fields", [level("form"), {"hermes_xml_constrain": "form"}])
def test_a_completion_with_our_settings_is_told_how_to_pass_the_grammar(server, fields, tmp_path, capsys):
    def complete(**fields):
        body = {"model": MODEL, "prompt": script(*answer(DRIFTED, GOOD)) + "<think>\n", "max_tokens": 300, **fields}
        return openai_client(server.url).post("/completions", body=body, cast_to=object)["choices"][0]["text"]

    with pytest.raises(openai.BadRequestError, match=r"hermes-xml grammar tools\.json --ebnf.*structured_outputs"):
        complete(**fields)
    (tmp_path / "tools.json").write_text(json.dumps(TOOLS))
    assert main(["grammar", str(tmp_path / "tools.json"), "--ebnf"]) == 0
    assert complete() == THOUGHT + DRIFTED
    assert complete(structured_outputs={"grammar": capsys.readouterr().out}) == THOUGHT + GOOD


@streamed_and_not
@pytest.mark.parametrize("fields", [{"tools": None}, {"choice": "none"}, level("off")])
def test_a_formatted_answer_arrives_though_the_reasoning_is_hidden(drafting_server, stream, fields):
    texts = answer("Yes.", '{"safe": true}')
    got = ask(drafting_server, texts, stream=stream, include_reasoning=False, **FORMATS["chat"], **fields)
    assert (got.reasoning, json.loads(got.content)) == ("", {"safe": True})


@streamed_and_not
def test_the_stop_tokens_text_is_no_prose(server, stream):
    shown = {"stream": stream, "skip_special_tokens": False, "include_stop_str_in_output": True}
    assert ask(server, [f"Hm.\n{GOOD}"], **shown).calls == [GOOD_CALL]
    assert ask(server, answer("Yes.", '{"safe": true}'), **shown, **FORMATS["chat"]).content == '{"safe": true}'
    assert ask(server, answer("Six."), tools=None, **shown).content.strip() == "Six.<|im_end|>"


def test_a_response_format_with_no_tools_starts_after_the_reasoning(server):
    got = ask(server, [*answer("Yes."), THOUGHT.rstrip() + '{"safe": true}'], tools=None, **FORMATS["chat"])
    assert (got.reasoning.strip(), json.loads(got.content)) == ("Hm.", {"safe": True})


@pytest.mark.skipif(vllm_before("0.31"), reason="/v1/messages takes no budget")
@streamed_and_not
def test_a_budget_on_messages_waits_for_the_end_of_a_call(drafting_server, stream):
    text = f"Hm.\n{call('tide', port='Wells' * 300)}\nOr not.\n</think>\n\n{GOOD}"
    got = ask(drafting_server, [text], "messages", stream, thinking={"type": "enabled", "budget_tokens": 1024})
    assert got.calls == [GOOD_CALL] and "</tool_call>" in got.reasoning and "Or not" not in got.reasoning


def test_allowed_tools_narrow_the_choice(server):
    allowed = {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "tide"}]}
    assert ask(server, answer(call("clock"), GOOD), "responses", tool_choice=allowed, **TYPES).calls == [GOOD_CALL]


def test_a_hosted_tool_beside_functions_is_passed_over(server):
    assert ask(server, answer(GOOD), "responses", tools=[{"type": "web_search_preview"}, TIDE]).calls == [GOOD_CALL]


def chunks(server, text, **xargs):
    stream = openai_client(server.url).chat.completions.create(
        model=MODEL, messages=[user(THOUGHT + text)], tools=TOOLS, stream=True, extra_body={"vllm_xargs": xargs}
    )
    return [chunk.choices[0].delta for chunk in stream]


def test_a_value_can_stream_as_it_is_written(server):
    deltas = chunks(server, call("tide", port="Ely " * 100), hermes_xml_whole_calls=False)
    assert sum(bool(delta.tool_calls) for delta in deltas) > 10


def test_whole_calls_come_in_one_delta_after_empty_ones(server):
    deltas = chunks(server, call("tide", port="Ely " * 100))
    (only,) = [each for delta in deltas for each in delta.tool_calls or []]
    assert json.loads(only.function.arguments) == {"port": "Ely " * 100}
    assert sum(not delta.model_dump(exclude_none=True) for delta in deltas) > 10


@pytest.mark.parametrize(
    ("route", "sign"),
    [("chat/completions", '"delta":{}'), ("messages", "event: ping"), ("responses", "event: response.in_progress")],
)
def test_a_stream_shows_life_while_a_call_is_held(server, route, sign):
    # A call in the reasoning is held. At 2 ms a step or more, this one takes well over a second.
    messages = [user(f"Hm.\n{call('tide', port='Ely' * 300)}")]
    body = {
        "chat/completions": {"messages": messages, "tools": [TIDE]},
        "messages": {"messages": messages, "max_tokens": 4000, "tools": [{"name": "tide", "input_schema": {}}]},
        "responses": {"input": messages, "tools": [{"type": "function", **TIDE["function"]}]},
    }[route]
    text = openai_client(server.url).post(f"/{route}", body={"model": MODEL, "stream": True, **body}, cast_to=str)
    assert text.count(sign) >= 2 and "Ely" * 300 in text
    numbers = list(map(int, re.findall(r'"sequence_number": ?(\d+)', text)))
    assert numbers == list(range(text.count("event: response.")))


@pytest.mark.parametrize(
    ("request_fields", "cause"),
    [
        (level("loose"), "hermes_xml_constrain must be one of off, form, types, schema"),
        ({"vllm_xargs": {"hermes_xml_whole_calls": "maybe"}}, "hermes_xml_whole_calls must be"),
        ({"vllm_xargs": {"hermes_xml_constraint": "off"}}, "no option 'hermes_xml_constraint'"),
        ({"choice": "absent"}, "(?i)tool.choice"),
        ({"tools": [tool("a>\nb", {})]}, "name"),
        ({"tools": [tool("a>\nb", {}), TIDE], "choice": "a>\nb"}, "not among the usable tools"),
        ({"tools": [tool(f"t{i}", {}) for i in range(5000)]}, "tools"),
        ({"tools": [{"type": "function", "function": {"parameters": {}}}]}, "name"),
    ],
)
@pytest.mark.parametrize("route", ["chat", "responses"])
def test_bad_input_gets_a_400_with_its_cause(server, route, request_fields, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        ask(server, answer(GOOD), route, **request_fields)
    assert ask(server, ["</think>" + call("clock")], route).calls == [CLOCK_CALL]


def test_a_named_tool_that_is_absent_is_refused_on_messages(server):
    with pytest.raises(anthropic.BadRequestError, match="absent"):
        ask(server, answer(GOOD), "messages", choice="absent")


def test_beam_search_is_refused_rather_than_run_unmasked(server):
    with pytest.raises(openai.BadRequestError, match="use_beam_search"):
        ask(server, answer(GOOD), use_beam_search=True)


def test_ignore_eos_works_or_is_refused(server):
    with pytest.raises(openai.BadRequestError, match="ignore_eos") if vllm_before("0.29") else nullcontext():
        assert ask(server, answer(GOOD), limit=150, ignore_eos=True).calls == [GOOD_CALL]


@pytest.mark.parametrize("context_id", ["0" * 32, ["a"], 7])
def test_a_client_cannot_use_the_plugins_own_key(server, context_id):
    got = ask(server, answer(DRIFTED, GOOD), vllm_xargs={CONTEXT_ID: context_id})
    assert (got.calls, got.problems) == ([GOOD_CALL], ["steered_markup"])


def test_a_client_that_hangs_up_leaves_the_server_serving(server):
    with openai_client(server.url).chat.completions.create(
        model=MODEL, messages=[user(THOUGHT + call("tide", port="Ely" * 9999))], tools=TOOLS, stream=True
    ) as stream:
        assert len(list(islice(stream, 60))) == 60
    assert ask(server, answer(GOOD)).calls == [GOOD_CALL]
