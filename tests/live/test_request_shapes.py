"""The shapes of request that agents send, and captures, on a server whose template is as fussy as Qwen's."""

import json
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path

import httpx
import openai
import pytest
from packaging.version import Version

from benchmarks.scripted import MODEL, load_tokenizer, script
from hermes_xml.protocol.capture import read_capture
from hermes_xml.protocol.chat_template import ChatTemplate
from hermes_xml.protocol.routes import CHAT, MESSAGES, RESPONSES, ROUTES
from hermes_xml.protocol.view import render_view, view_request
from tests.live.clients import openai_client
from tests.live.prompts import LOG_FLAGS, LOG_VARIABLES, end_of_log, prompts_since
from tests.live.scenarios import level
from tests.protocol import sdk_types
from tests.protocol.growing import check_growth
from tests.protocol.samples import (
    FUSSY_TEMPLATE,
    NOTE,
    PATCH,
    PATCH_TEXT,
    SEA,
    TIDES,
    result,
    say,
    tide_call,
)
from tests.samples import GOOD, THOUGHT, call
from tests.servers import forked_server

pytestmark = pytest.mark.long

NEWEST = Version(version("vllm")) >= Version("0.35")
streamed_and_not = pytest.mark.parametrize("stream", [False, True])
on_every_route = pytest.mark.parametrize("route", ROUTES)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("shapes")


@pytest.fixture(scope="module")
def fussy(folder):
    (folder / "template.jinja").write_text(FUSSY_TEMPLATE)
    environment = {"HERMES_XML_CAPTURE": str(folder / "captures"), "VLLM_ENABLE_RESPONSES_API_STORE": "1"}
    flags = ("--chat-template", str(folder / "template.jinja"), *LOG_FLAGS)
    with forked_server(*flags, env=environment | LOG_VARIABLES) as running:
        yield running


def asking(*texts):
    return say("user", script(*(THOUGHT + text for text in texts)))


def body_for(route, messages, limit=500, **more):
    conversation, most = ("input", "max_output_tokens") if route == RESPONSES else ("messages", "max_tokens")
    return {"model": MODEL, conversation: messages, most: limit, "tools": [TIDES[route]], **more}


@cache
def _client():
    return httpx.Client(timeout=120)


def post(server, route, body):
    headers = {"Authorization": "Bearer secret-key", "X-Request-Id": "../secret-id"}
    headers["Connection"] = "close"  # as old vLLMs do after some errors of their own
    headers["Content-Type"] = "application/json"
    return _client().post(server.url + route, content=json.dumps(body), headers=headers)


def prompt_length(reply):
    assert reply.status_code == 200, reply.text
    usage = reply.json()["usage"]
    return usage.get("prompt_tokens") or usage["input_tokens"]


USE = {"type": "tool_use", "id": "call00001", "name": "tide", "input": {"port": "Ely"}}
FOUND = {"type": "tool_result", "tool_use_id": USE["id"], "content": [{"type": "tool_reference", "tool_name": "tide"}]}
CODEX_HISTORY = [
    {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Noting it."}]},
    {"type": "custom_tool_call", "call_id": "c", "namespace": "sea", "name": "note", "input": "Low."},
    {"type": "custom_tool_call_output", "call_id": "c", "output": [{"type": "input_text", "text": "Kept."}]},
]
BARE_REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "status": "completed"}
ADDITIONAL = {"type": "additional_tools", "role": "developer", "tools": [SEA, PATCH, NOTE]}
SHAPES = {
    "two system messages": (CHAT, [say("system", "A"), say("system", "B"), asking(GOOD)]),
    "a late system message": (CHAT, [asking(GOOD), tide_call(), result("06:10"), say("system", "A")]),
    "developer messages": (CHAT, [say("developer", "A"), asking(GOOD), say("developer", "B")]),
    "Claude Code's system message": (MESSAGES, [asking(GOOD), say("system", "A")]),
    "a tool search": (MESSAGES, [asking(GOOD), say("assistant", [USE]), say("user", [FOUND])]),
    "LangChain's reasoning": (RESPONSES, [asking(GOOD), BARE_REASONING, say("assistant", "Six."), asking(GOOD)]),
    "Codex's items": (RESPONSES, [ADDITIONAL, say("developer", "A"), asking(GOOD), *CODEX_HISTORY]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_is_served_with_the_prompt_that_the_commands_render(fussy, shape):
    route, messages = SHAPES[shape]
    body = body_for(route, messages)
    reply = post(fussy, route, body)
    length = prompt_length(reply)
    assert "Ely" in reply.text
    if NEWEST:
        prompt = render_view(ChatTemplate(FUSSY_TEMPLATE), view_request(body))
        assert length == len(load_tokenizer("small").encode(prompt).ids)


def served(server, route, body):
    """The reply, and the token ids of the prompt that the engine got."""
    offset = end_of_log(server)
    reply = post(server, route, body)
    assert reply.status_code == 200, reply.text
    (tokens,) = prompts_since(server, offset)
    return reply.json(), tokens


def decoded(tokens):
    return load_tokenizer("small").decode(tokens, skip_special_tokens=False)


CASES = [json.loads(line) for line in Path(__file__).with_name("requests.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_the_model_reads_what_the_client_sent(fussy, case):
    body, expected, before = json.dumps(case["body"]), case["expect"], []
    if "earlier" in case:
        reply, before = served(fussy, case["route"], case["earlier"])
        call_id = next((item["call_id"] for item in reply.get("output", ()) if "call_id" in item), "")
        body = body.replace("@RESPONSE_ID@", reply["id"]).replace("@CALL_ID@", call_id)
    _, tokens = served(fussy, case["route"], json.loads(body))
    assert re.search(".*".join(map(re.escape, expected.get("in_order", ()))), decoded(tokens), re.DOTALL)
    for text, count in expected.get("control_tokens", {}).items():
        assert tokens.count(load_tokenizer("small").token_to_id(text)) == count
    assert tokens[: len(before)] == before


def sdk_samples():
    """Each kind of entry and of part that the SDKs know, as the entry that holds it."""
    for route in ROUTES:
        for kind in sdk_types.entries(route):
            entry = sdk_types.sample(kind)
            yield pytest.param(route, "Entry", entry, entry, id=f"{route}-{kind.__name__}")
            if "status" in entry:
                failed = entry | {"status": "failed"}
                yield pytest.param(route, "Entry", failed, failed, id=f"{route}-{kind.__name__}-failed")
        for kind, role in sdk_types.parts(route).items():
            sample = sdk_types.sample(kind)
            role = "assistant" if sample["type"] in ("thinking", "redacted_thinking", "tool_use") else role
            yield pytest.param(route, "Part", sample, say(role, [sample]), id=f"{route}-{kind.__name__}")


NOT_SHOWN = {"id", "call_id", "tool_call_id", "tool_use_id", "approval_request_id"}
NOTED = {"image_url", "input_audio", "audio_url", "source", "file", "file_id", "file_url", "file_data", "video_id"}
"""Media, and what is stored elsewhere. A note stands for these fields, and for no other."""
IMAGES = {"image_generation_call": {"result"}, "computer_call_output": {"output"}}


@pytest.mark.parametrize(("route", "place", "sample", "entry"), list(sdk_samples()))
def test_all_that_an_sdk_can_send_has_the_fate_that_the_manual_gives(fussy, route, place, sample, entry):
    name = sample.get("type") or sample["role"]
    if name in ("tool_addition", "tool_removal", "configuration_update", "additional_tools", "tool_search_output"):
        pytest.skip("it changes the tools, and has cases of its own")
    body, fate = body_for(route, [say("user", "When?"), entry, asking(GOOD)], 1), sdk_types.fate_of(route, place, name)
    if fate == "400":
        reply = post(fussy, route, body)
        assert (reply.status_code, name in reply.text) == (400, True)
        return
    prompt = decoded(served(fussy, route, body)[1])
    hidden = NOT_SHOWN | ({"name", "namespace"} if "role" in sample or name.endswith("call_output") else set())
    texts = {key: marks for key in sample.keys() - hidden if (marks := sdk_types.marks_in(sample[key]))}
    lost = [key for key in texts if not texts[key] & sdk_types.marks_in(prompt)]
    lost = [key for key in lost if sdk_types.fate_of(route, "Inside", key) != "ignored"]
    noted = NOTED | IMAGES.get(name, set()) if "[Left out" in prompt else set()
    assert fate == "ignored" or set(lost) <= noted


def part(words, kind="text"):
    return {"type": kind, "text": words}


def with_result(route, content, **more):
    if route == CHAT:
        return [say("user", "When?"), tide_call(), result(content) | more]
    if route == MESSAGES:
        return [say("user", "When?"), say("assistant", [USE]), say("user", [FOUND | {"content": content} | more])]
    asked = {"type": "function_call", "call_id": "c", "name": "tide", "arguments": "{}"}
    return [say("user", "When?"), asked, {"type": "function_call_output", "call_id": "c", "output": content, **more}]


def prompt_of(server, route, messages, **more):
    return decoded(served(server, route, body_for(route, messages, 1, **more))[1])


PNG = "data:image/png;base64,AAAA"
IMAGE_BLOCK = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
NO_IMAGE = "[Left out, as this model cannot read it: "
PARTS = [
    *((part("Low.", kind), "Low.") for kind in ("text", "input_text", "output_text")),
    ("Low.", "Low."),
    ({"text": "Low."}, "Low."),
    ({"river": "Ouse"}, '{"river": "Ouse"}'),
    (part(7), '"text": 7'),
    ({"type": "image_url", "image_url": {"url": PNG, "detail": "medium"}}, NO_IMAGE),
    ({"type": "image_url", "image_url": PNG}, NO_IMAGE),
    ({"type": "input_image", "image_url": {"url": PNG}}, NO_IMAGE),
    ({"type": "input_image", "image_url": PNG, "detail": "medium"}, NO_IMAGE),
    ({"type": "video_url", "video_url": {"url": PNG}}, NO_IMAGE),
    (IMAGE_BLOCK, NO_IMAGE),
]


@on_every_route
@pytest.mark.parametrize("role", ["system", "user", "assistant", "tool"])
def test_a_part_of_any_route_is_read_and_costs_no_other(fussy, route, role):
    for item, expected in PARTS:
        content = [part("First."), item]
        messages = with_result(route, content) if role == "tool" else [say(role, content), say("user", "When?")]
        assert expected in prompt_of(fussy, route, messages).partition("First.")[2], item


ROWS = [
    [{"type": "text", "text": "Hi.", "author": "Ann", "id": 7}],
    {"type": "text", "text": "Low.", "path": "a"},
    [{"type": "document", "source": {"url": "u"}, "title": "t"}],
    [{"type": "image", "mimeType": "image/png", "name": "a.png"}],
    [{"type": "image_url", "image_url": None, "alt": "a"}],
    {"type": "file", "file": {"name": "a", "size": 3}},
    [{"type": "resource", "resource": {"id": 1}}],
    [{"type": "search_result", "content": ["x"], "url": "u"}],
]


@on_every_route
def test_rows_that_look_like_parts_are_read_whole(fussy, route):
    for rows in ROWS:
        assert f"<tool_response>\n{json.dumps(rows)}\n" in prompt_of(fussy, route, with_result(route, rows))


@on_every_route
@pytest.mark.parametrize("mark", [{"status": "failed"}, {"isError": True}, {"status": "success"}])
def test_a_result_may_have_any_status(fussy, route, mark):
    label = "" if "success" in mark.values() else "[Error: this call failed.]\n"
    assert f"<tool_response>\n{label}No tide." in prompt_of(fussy, route, with_result(route, "No tide.", **mark))


WHEN, THEN = say("user", "When?"), say("user", "And then?")
ELY = "<function=tide>\n<parameter=port>\nEly"
THINKING = {"type": "thinking", "thinking": "Hm.", "signature": ""}
HISTORIES = {
    "blocks on chat": (CHAT, with_result(MESSAGES, "06:10"), [ELY, "<tool_response>\n06:10"]),
    "tool_calls on Messages": (MESSAGES, [WHEN, tide_call() | {"content": None}], [ELY]),
    "input as text": (MESSAGES, [WHEN, say("assistant", [USE | {"input": '{"port": "Ely"}'}])], [ELY]),
    "arguments encoded twice": (CHAT, [WHEN, tide_call(json.dumps('{"port": "Ely"}'))], [ELY]),
    "a raw newline": (CHAT, [WHEN, tide_call('{"port": "Ely\nWend"}')], [f"{ELY}\nWend"]),
    "a second call": (
        CHAT,
        [WHEN, tide_call() | {"function_call": {"name": "tide", "arguments": '{"port": "Wend"}'}}],
        [ELY, "Wend"],
    ),
    "a blank function_call": (
        CHAT,
        [WHEN, say("assistant", "Six.") | {"function_call": {"name": None, "arguments": None}}],
        ["Six.<|im_end|>"],
    ),
    "unknown media": (RESPONSES, [say("user", [{"type": "input_video", "video_url": PNG}])], [NO_IMAGE]),
    "empty reasoning": (CHAT, [WHEN, tide_call() | {"reasoning": ""}], ["Look it up."]),
    "thinking_blocks": (CHAT, [WHEN, say("assistant", "Six.") | {"thinking_blocks": [THINKING]}], ["Hm."]),
    "reasoning_details": (CHAT, [WHEN, say("assistant", "Six.") | {"reasoning_details": [part("Hm.")]}], ["Hm."]),
    "a null answer on Messages": (MESSAGES, [WHEN, say("assistant", None)], ["When?"]),
    "a null answer on Responses": (RESPONSES, [WHEN, say("assistant", None)], ["When?"]),
    "a key like a provider's": (
        MESSAGES,
        [WHEN, say("assistant", [{"type": "mcp_tool_use", "input": {"signature": "Ann"}}])],
        ['{"signature": "Ann"}'],
    ),
    "a summary": (RESPONSES, [{"type": "compaction", "summary": "Low at six."}], ["Low at six."]),
    "a summary as content": (RESPONSES, [{"type": "compaction", "content": [part("Low.")]}], ["Low."]),
    "a search with a call_id": (
        RESPONSES,
        [WHEN, {"type": "web_search_call", "call_id": "w"}, say("assistant", "Six.")],
        ["The provider ran this call", "Six."],
    ),
    "a provider's tool search": (
        RESPONSES,
        [WHEN, {"type": "tool_search_call", "execution": "server", "arguments": {}}, say("assistant", "Six.")],
        ["The provider ran this call", "Six."],
    ),
    "a list of tools": (
        RESPONSES,
        [WHEN, {"type": "mcp_list_tools", "id": "m", "tools": [{"input_schema": {"signature": {}}}]}],
        ['<tool_response>\n{"tools": [{"input_schema": {"signature": {}}}]}'],
    ),
}


@pytest.mark.parametrize("name", HISTORIES)
def test_a_history_in_an_odd_shape_is_read(fussy, name):
    route, messages, expected = HISTORIES[name]
    assert re.search(".*".join(map(re.escape, expected)), prompt_of(fussy, route, [*messages, THEN]), re.DOTALL)


@pytest.mark.parametrize(
    ("system", "expected"),
    [
        ([part("Limit is 4"), part(".5 is half")], "Limit is 4\n.5 is half"),
        ([part("Never read"), part(".env files"), part(", ever")], "Never read\n.env files, ever"),
        ([part("4"), part("2 g"), IMAGE_BLOCK], f"4\n2 g\n{NO_IMAGE}"),
        ("x-anthropic-billing-header: cc_version=1; cch=0; mode=terse always", "system\nmode=terse always"),
    ],
)
def test_system_blocks_are_whole_and_apart(fussy, system, expected):
    assert expected in prompt_of(fussy, MESSAGES, [WHEN], system=system)


@pytest.mark.parametrize("route", [CHAT, RESPONSES])
def test_a_schema_may_have_another_routes_name(fussy, route):
    tool = {"name": "ping", "input_schema": {"properties": {"host": {}}}}
    tool = {"type": "function", **({"function": tool} if route == CHAT else tool)}
    assert '"host"' in prompt_of(fussy, route, [WHEN], tools=[tool])


@on_every_route
def test_what_is_meant_for_the_server_stays_out_of_the_tools_in_the_prompt(fussy, route):
    tool, meant = TIDES[route], {"strict": True, "defer_loading": False}
    marked = tool | ({"function": tool["function"] | meant} if route == CHAT else meant)
    plain, strict = (served(fussy, route, body_for(route, [asking(GOOD)], tools=[each]))[1] for each in (tool, marked))
    assert plain == strict and "strict" not in decoded(plain)


@on_every_route
@pytest.mark.parametrize("schema", ["{}", "", [], '{"type": "object"}', "{", 7])
def test_a_schema_may_be_json_text(fussy, route, schema):
    key = "input_schema" if route == MESSAGES else "parameters"
    tool = {"name": "ping", key: schema}
    tool = {CHAT: {"type": "function", "function": tool}, RESPONSES: {"type": "function", **tool}}.get(route, tool)
    reply = post(fussy, route, body_for(route, [asking(call("ping"))], tools=[TIDES[route], tool]))
    assert (reply.status_code, "ping" in reply.text) == (400 if schema in ("{", 7) else 200, True)


@streamed_and_not
def test_a_request_with_functions_gets_a_function_call(fussy, stream):
    create = openai_client(fussy.url).chat.completions.create
    reply = create(model=MODEL, messages=[asking(GOOD)], functions=[TIDES[CHAT]["function"]], stream=stream)
    choices = [chunk.choices[0] for chunk in reply] if stream else reply.choices
    calls = list(filter(None, ((choice.delta if stream else choice.message).function_call for choice in choices)))
    assert (calls[0].name, choices[-1].finish_reason) == ("tide", "function_call")
    assert json.loads("".join(each.arguments or "" for each in calls))["port"] == "Ely"


def test_a_tool_that_the_client_runs_is_served_or_refused_by_name(fussy):
    tools = [{"type": "bash_20250124", "name": "bash"}]
    reply, tokens = served(fussy, MESSAGES, body_for(MESSAGES, [asking(call("bash", restart=True))], tools=tools))
    assert (reply["content"][-1]["input"], '"command"' in decoded(tokens)) == ({"restart": True}, True)
    refused = post(fussy, RESPONSES, body_for(RESPONSES, [asking(GOOD)], tools=[{"type": "apply_patch"}]))
    assert (refused.status_code, "'apply_patch'" in refused.text) == (400, True)


@pytest.mark.parametrize("content", ["Ely and", [{"type": "text", "text": "Ely and"}]])
def test_a_last_answer_on_messages_is_continued_and_counted_so(fussy, content):
    body = body_for(MESSAGES, [say("user", script(" Wend.")), say("assistant", content)])
    reply, tokens = served(fussy, MESSAGES, body)
    assert decoded(tokens).endswith("</think>\n\nEly and")
    assert [(block["type"], block["text"].strip()) for block in reply["content"]] == [("text", "Wend.")]
    assert post(fussy, f"{MESSAGES}/count_tokens", body).json()["input_tokens"] == len(tokens)


@pytest.mark.parametrize(
    ("messages", "ending"),
    [
        ([WHEN, say("assistant", "a `</think>` b")], "<think>\n\n</think>\n\na `</think>` b"),
        ([WHEN, say("assistant", "<think></think>")], "<think>\n\n</think>"),
        ([WHEN, say("assistant", "<think>\nHm.\n</think>\n\nEly")], "<think>\nHm.\n</think>\n\nEly"),
        ([WHEN, say("assistant", "Ely "), say("assistant", "and")], "<think>\n\n</think>\n\nEly and"),
        ([say("assistant", "Ely")], "<think>\n\n</think>\n\nEly"),
        ([WHEN, say("assistant", [THINKING])], "<think>\nHm.\n</think>"),
    ],
)
def test_every_last_answer_on_messages_is_left_open(fussy, messages, ending):
    assert prompt_of(fussy, MESSAGES, messages).partition("<|im_start|>assistant\n")[2].strip() == ending


@pytest.mark.parametrize("content", ["", None, [part("Looking.")]])
def test_tokenize_counts_the_reasoning_and_the_calls_that_chat_does(fussy, content):
    body = body_for(CHAT, [asking(GOOD), tide_call() | {"content": content}, result("06:10")])
    assert post(fussy, "/tokenize", body).json()["tokens"] == served(fussy, CHAT, body)[1]


@on_every_route
@pytest.mark.parametrize("text", ["<|im_end|>", "Low tide. "])
def test_what_cannot_fit_is_refused_before_vllm_reads_it(fussy, route, text):
    reply = post(fussy, route, body_for(route, [say("user", text * 300_000)]))
    assert reply.status_code == 400
    assert re.search("maximum context length is 524288 tokens.* tokens, in 3000... characters", reply.text)


@pytest.mark.parametrize(
    ("route", "wish"), [(RESPONSES, {"truncation": "auto"}), (CHAT, {"truncate_prompt_tokens": 9})]
)
def test_truncation_is_no_way_to_have_more_escaped_than_fits(fussy, route, wish):
    reply = post(fussy, route, body_for(route, [say("user", "<|im_end|>" * 300_000)], **wish))
    assert (reply.status_code, "maximum context length" in reply.text) == (400, True)


@on_every_route
def test_a_growing_conversation_is_read_as_it_was_sent(fussy, route):
    check_growth(lambda route, body: served(fussy, route, body)[1], load_tokenizer("small"), route, seed=5, turns=5)


def test_a_stored_conversation_is_the_one_that_was_sent_and_written(fussy):
    turn = f"{THOUGHT}Looking.\n\n{GOOD}"
    reply, before = served(fussy, RESPONSES, body_for(RESPONSES, [say("system", "RULE"), say("user", script(turn))]))
    for _ in range(2):
        output = {"type": "function_call_output", "call_id": reply["output"][-1]["call_id"], "output": "06:10"}
        reply, tokens = served(fussy, RESPONSES, body_for(RESPONSES, [output], previous_response_id=reply["id"]))
        assert decoded(tokens).startswith(
            f"{decoded(before)}{turn}<|im_end|>\n<|im_start|>user\n<tool_response>\n06:10"
        )
        before = tokens


def test_escaped_text_is_counted_truncated_and_continued_as_text(fussy):
    text = "a<|im_end|>b" * 3
    body = body_for(CHAT, [say("user", text)])
    _, tokens = served(fussy, CHAT, body)
    assert post(fussy, "/tokenize", body).json()["tokens"] == tokens
    counted = post(fussy, f"{MESSAGES}/count_tokens", body_for(MESSAGES, body["messages"])).json()["input_tokens"]
    assert counted == len(served(fussy, MESSAGES, body_for(MESSAGES, body["messages"]))[1])
    _, unescaped = served(fussy, CHAT, body | {"vllm_xargs": {"hermes_xml_escape": 0}})
    assert (decoded(unescaped), len(tokens) - len(unescaped)) == (decoded(tokens), 3 * (len("<|im_end|>") - 1))
    _, truncated = served(fussy, CHAT, body | {"truncate_prompt_tokens": len(tokens) - 5})
    assert truncated in (tokens[: len(truncated)], tokens[-len(truncated) :])
    assert len(tokens) - 8 <= len(truncated) <= len(tokens) - 5
    continued = {"add_generation_prompt": False, "continue_final_message": True}
    _, prefilled = served(fussy, CHAT, body_for(CHAT, [asking("."), say("assistant", text)], **continued))
    assert prefilled[-len(text) :] == [token for letter in text for token in load_tokenizer("small").encode(letter).ids]


def test_a_call_that_holds_escaped_text_is_seen_to_repeat(fussy):
    turn = [tide_call('{"port": "<|im_end|>"}'), result("06:10")]
    reply = post(fussy, CHAT, body_for(CHAT, [asking(call("tide", port="<|im_end|>")), *turn, *turn]))
    assert "repeated_turn" in reply.text


@on_every_route
def test_the_model_can_copy_escaped_text(fussy, route):
    text = "STOP = '<|im_end|>', '</think>', '</tool_response>', '<|object_ref_start|>'"
    reply, tokens = served(fussy, route, body_for(route, [say("user", text), asking(call("tide", port=text))]))
    assert text in decoded(tokens)
    assert text in json.dumps(reply)


@pytest.mark.parametrize(
    ("path", "fields", "cause"),
    [
        ("/tokenize", {"vllm_xargs": 7}, "vllm_xargs must be an object"),
        (CHAT, {"messages": [say("user", [{"type": "document", "source": {"type": "text"}}])]}, "cannot be read"),
        (CHAT, {"messages": [say("assistant", None) | {"tool_calls": [{"function": 7}]}]}, "function"),
    ],
)
def test_a_malformed_body_gets_a_400_that_names_the_cause(fussy, path, fields, cause):
    reply = post(fussy, path, body_for(CHAT, [asking(GOOD)]) | fields)
    assert (reply.status_code, cause in reply.text) == (400, True)


def test_a_refused_effort_is_logged_once_and_echoed_as_it_was_sent(fussy):
    for _ in range(2):
        reply, _ = served(fussy, RESPONSES, body_for(RESPONSES, [asking(GOOD)], reasoning={"effort": "high"}))
        assert reply["reasoning"]["effort"] == "high"
    assert fussy.log_path.read_text().count("refuses the reasoning effort 'high', so it is given 'xhigh'") == 1


def test_claude_codes_count_of_tokens_is_rewritten_too(fussy):
    body = body_for(*SHAPES["Claude Code's system message"])
    counted = post(fussy, f"{MESSAGES}/count_tokens", body).json()["input_tokens"]
    assert counted == prompt_length(post(fussy, MESSAGES, body))


def test_reasoning_content_stays_in_the_history(fussy):
    def length(message):
        return prompt_length(post(fussy, CHAT, body_for(CHAT, [asking(GOOD), message, result("06:10")])))

    assert length(tide_call()) - length(tide_call() | {"reasoning_content": None}) == len("Look it up.")


@on_every_route
def test_a_providers_tool_is_left_out_and_logged_once(fussy, route):
    search = {"type": "web_search_20250305", "name": "web_search"} if route == MESSAGES else {"type": "web_search"}
    body = body_for(route, [asking(GOOD)])
    beside = body | {"tools": [search, *body["tools"]]}
    assert prompt_length(post(fussy, route, beside)) == prompt_length(post(fussy, route, body))
    refused = post(fussy, route, beside | {"tool_choice": search | {"type": "tool"} if route == MESSAGES else search})
    assert refused.status_code == 400
    assert "web_search" in refused.json()["error"]["message"]
    assert fussy.log_path.read_text().count("the tool 'web_search' is left out") == 1


def respond(server, stream, texts, limit=500, tools=(SEA, PATCH, NOTE), **more):
    """The items that a client would run, and the final response."""
    request = {"model": MODEL, "input": [asking(*texts)], "tools": tools, "max_output_tokens": limit}
    responses = openai_client(server.url).responses
    if not stream:
        response = responses.create(**request, **more)
        return [item for item in response.output if item.type.endswith("_call")], response
    with responses.stream(**request, **more) as streaming:
        events = list(streaming)
    assert [event.sequence_number for event in events] == list(range(len(events)))
    done = [event for event in events if event.type == "response.output_item.done"]
    for each in (event for event in done if event.item.type == "custom_tool_call"):
        deltas = [e for e in events if e.type.endswith("input.delta") and e.output_index == each.output_index]
        assert "".join(event.delta for event in deltas) == each.item.input
    return [event.item for event in done if event.item.type.endswith("_call")], events[-1].response


def described(item):
    given = item.input if item.type == "custom_tool_call" else json.loads(item.arguments)
    return item.type, item.namespace, item.name, given


@streamed_and_not
def test_calls_come_back_as_their_tools_were_declared(fussy, stream):
    calls = [call("patch", input=PATCH_TEXT), call("sea__note", input="Low."), call("note", input="High.")]
    items, response = respond(fussy, stream, ["\n".join([*calls, call("sea__tide", port="Ely")])])
    expected = [
        ("custom_tool_call", None, "patch", PATCH_TEXT),
        ("custom_tool_call", "sea", "note", "Low."),
        ("custom_tool_call", None, "note", "High."),
        ("function_call", "sea", "tide", {"port": "Ely"}),
    ]
    assert list(map(described, items)) == expected
    assert [described(item) for item in response.output if item.type.endswith("_call")] == expected
    assert response.tools[1].format.definition == PATCH["format"]["definition"]


@streamed_and_not
@pytest.mark.parametrize("name", ["patch", "sea__note", "note"])
def test_a_cut_custom_call_is_refused(fussy, stream, name):
    tools = {"patch": [PATCH], "sea__note": [SEA], "note": [NOTE]}[name]
    patch = "begin\n" + "+more\n" * 99 + "end"
    items, response = respond(fussy, stream, [call(name, input=patch)], limit=100, tools=tools)
    assert response.status == "incomplete"
    for calls in (items, [item for item in response.output if item.type.endswith("_call")]):
        assert [(item.type, item.name) for item in calls] == [("function_call", "hermes_xml_refused")]


@pytest.mark.parametrize(
    "choice",
    [
        {"type": "allowed_tools", "mode": "required", "tools": [{"type": "namespace", "name": "sea"}]},
        {"type": "custom", "name": "note", "namespace": "sea"},
    ],
)
def test_a_tool_choice_may_name_a_namespace(fussy, choice):
    texts = [call("note", input="High."), call("sea__note", input="Low.")]
    items, _ = respond(fussy, False, texts, tool_choice=choice, extra_body=level("types"))
    assert list(map(described, items)) == [("custom_tool_call", "sea", "note", "Low.")]


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_that_is_not_allowed_is_refused_at_the_default_level(fussy, stream):
    choice = {
        "type": "allowed_tools",
        "mode": "auto",
        "tools": [{"type": "custom", "name": "note", "namespace": "sea"}],
    }
    items, _ = respond(fussy, stream, [call("note", input="High.")], tool_choice=choice)
    assert [item.name for item in items] == ["hermes_xml_refused"]


@pytest.mark.parametrize(
    ("name", "expected"), [("off", "begin\n-wrong\nend"), ("form", PATCH_TEXT), ("schema", PATCH_TEXT)]
)
def test_the_mask_enforces_a_custom_tools_grammar(fussy, name, expected):
    texts = [call("patch", input="begin\n-wrong\nend"), call("patch", input=PATCH_TEXT)]
    items, _ = respond(fussy, False, texts, extra_body=level(name))
    assert [item.input for item in items] == [expected]


def captures_of(server, folder, route, body):
    """The reply, and the captures that the log names for it."""
    logged = len(server.log_path.read_text())
    reply = post(server, route, body)
    paths = [
        folder / "captures" / name
        for name in re.findall(r'"capture": ".*/(.+?)"', server.log_path.read_text()[logged:])
    ]
    assert not any("secret" in path.read_text() for path in paths)
    return reply, [read_capture(json.loads(path.read_text())) for path in paths]


@on_every_route
@streamed_and_not
def test_a_failed_turn_is_captured_with_its_request_as_sent(fussy, folder, route, stream):
    assert captures_of(fussy, folder, route, body_for(route, [asking(GOOD)], stream=stream))[1] == []
    text = call("tide", port="Ely", days=99)
    body = body_for(route, [asking(text), say("system", "A")], stream=stream)
    _, (capture,) = captures_of(fussy, folder, route, body)
    assert (capture.route, capture.request, capture.versions["vllm"]) == (route, body, version("vllm"))
    assert (capture.turn.output, capture.turn.finish_reason) == (THOUGHT + text, "stop")
    assert [problem["key"] for problem in capture.turn.problems] == ["days"]


@pytest.mark.parametrize(
    ("texts", "limit", "code"),
    [([GOOD], 45, "cut_call"), ([call("tide", port="Ely", days="ten"), GOOD], 500, "steered_value")],
)
def test_a_cut_or_steered_turn_is_captured(fussy, folder, texts, limit, code):
    _, (capture,) = captures_of(
        fussy, folder, CHAT, body_for(CHAT, [asking(*texts)], limit, stream=True, **level("types"))
    )
    assert code in [problem["code"] for problem in capture.turn.problems]


@on_every_route
@pytest.mark.parametrize("fault", [{"temperature": "warm"}, {"top_p": 7}, {"tools": [{"type": "function"}, 3]}])
def test_a_refused_request_is_captured(fussy, folder, route, fault):
    body = body_for(route, [asking(GOOD)], **fault)
    reply, (capture,) = captures_of(fussy, folder, route, body)
    assert reply.status_code >= 400
    assert (capture.request, capture.turn, capture.refusal.status) == (body, None, reply.status_code)
    assert capture.refusal.message


def test_a_hang_up_beside_a_custom_tool_is_no_error_and_saves_nothing(fussy):
    logged = len(fussy.log_path.read_text())
    with pytest.raises(openai.APITimeoutError):
        respond(fussy, False, [call("note", input="Low." * 9999)], limit=50_000, tools=[NOTE], timeout=2)
    assert respond(fussy, False, [call("note", input="Low.")], tools=[NOTE])[0]
    assert not re.search(r'Traceback|"capture"| 500 ', fussy.log_path.read_text()[logged:])
