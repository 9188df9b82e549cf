import json

import pytest

from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.inputs.requests import read_request, read_requests
from hermes_xml.grammar import Turn
from tests.cli.samples import TIDES, assistant, result, user
from tests.samples import CLOCK

TOOLS = [TIDES, CLOCK]


def flat(schema_key, **extra):
    functions = [dict(tool["function"]) for tool in TOOLS]
    return [{schema_key: function.pop("parameters"), **function, **extra} for function in functions]


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values)


MCP_REPLY = {"jsonrpc": "2.0", "id": 2, "result": {"tools": flat("inputSchema", annotations={})}}
SHAPES = {
    "list": TOOLS,
    "request": {"model": "m", "messages": [user()], "tools": TOOLS},
    "legacy functions": {"messages": [user()], "functions": flat("parameters")},
    "batch line": {"custom_id": "1", "body": {"messages": [user()], "tools": TOOLS}},
    "responses": [*flat("parameters", type="function"), {"type": "web_search"}],
    "anthropic": flat("input_schema", type="custom"),
    "mcp result": MCP_REPLY["result"],
    "mcp reply": MCP_REPLY,
    "mcp session": lines({"jsonrpc": "2.0", "id": 1, "result": {"capabilities": {"tools": {}}}}, MCP_REPLY),
    "mcp over http": f"event: message\r\ndata: {json.dumps(MCP_REPLY)}\r\n\r\n",
    "code fence": f"```json\n{json.dumps(TOOLS)}\n```\n",
    "json lines": lines(*TOOLS),
    "json lines of lists": lines([TIDES], [], [CLOCK]) + "\n\n",
    "joined files": "".join("\ufeff" + json.dumps(tool, indent=1) for tool in TOOLS),
}


def tools_in(path):
    """Without the fields that the server adds as null."""
    functions = [tool["function"] for tool in read_request(path).tools]
    return [
        {"type": "function", "function": {key: value for key, value in function.items() if value is not None}}
        for function in functions
    ]


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_the_same_tools(shape, save):
    assert tools_in(save(SHAPES[shape])) == TOOLS


@pytest.mark.parametrize("alone", [TIDES, flat("parameters")[0], flat("inputSchema")[0]])
def test_one_tool_alone(alone, save):
    assert tools_in(save(alone)) == [TIDES]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_each_way_of_saving_gives_the_same_tools(encoding, newline, save):
    text = json.dumps(TOOLS, indent=2, ensure_ascii=False).replace("\n", newline)
    assert tools_in(save(text.encode(encoding))) == TOOLS


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", ":1: the file is empty"),
        ("[]", ":1: there are no function tools here"),
        ('[\n{"name": "a"},\n]', "remove the comma"),
        ('[\n// tools\n{"name": "a"}]', ":2:1: not JSON: remove this comment"),
        ("[\n{'name': 'a'}]", ':2:2: not JSON: write strings in straight "double quotes"'),
        ('{"name": "a"}\n{"name": ', ":2:10: not JSON: the file ends in the middle"),
        ('[\n{"name": "caf\xe9"}]'.encode("cp1252"), ":2: byte 0xe9 is not UTF-8"),
        ('[{"name": "a"},\n\n 7]', ":3: expected a list of tools"),
        ('{"tools": [\n{"name": "a"},\n{"function":\n{"nam": "b"}}]}', ":4: a tool needs a `name`"),
        ('{"name":\n5}', ":2: a tool's name must be a string, not a number"),
        ('{"name": "a",\n"parameters": "none"}', ":2: `parameters` must be a JSON Schema object, not a string"),
        ('{"messages": [],\n"tools": {}}', ":2: `tools` must be a list"),
        ('{"tools": [], "messages": [\n{"content": "x"}]}', ":2: a message needs a `role`"),
        ('{"messages": [{"role": "assistant",\n"tool_calls": [1]}]}', ":2: `tool_calls` must be a list of objects"),
        ('{"type": "namespace", "name": "a", "tools": [\n{}]}', ":2: a tool needs a `name`"),
        ('{"type": "object", "properties": {}}', ":1: this is a bare JSON Schema"),
        ('{"jsonrpc": "2.0", "error": {"message": "no session"}}', ":1: the MCP server answered with an error"),
        ("[" * 100_000, ":1: the JSON is nested too deeply"),
        ("[" + "9" * 5000 + "]", ":1: a number has too many digits"),
        ('{"messages": []}\n{"messages": []}', ":2: a second request begins here"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_anything_else_gets_the_file_the_line_and_the_cause(content, expected, save):
    path = save(content)
    with pytest.raises(CommandError) as raised:
        read_request(path)
    assert str(raised.value).startswith(f"{path}:")
    assert expected in str(raised.value)


def test_a_missing_file_and_a_folder(run, tmp_path):
    assert run("check", tmp_path / "none").err == f"hermes-xml: {tmp_path}/none: No such file or directory\n"
    assert run("check", tmp_path).code == 2


def test_several_requests_stay_apart(save):
    path = save(lines({"messages": [], "tools": [TIDES]}, {"messages": [], "tools": [CLOCK]}))
    assert [(request.place, list(request.toolset().signatures)) for request in read_requests(path)] == [
        (f"{path}:1", ["tide_table"]),
        (f"{path}:2", ["clock"]),
    ]


ARGUMENTS = '{"harbour": "Dover"}'
OTHER_APIS = {
    "messages": {
        "system": [{"type": "text", "text": "Be brief."}],
        "max_tokens": 9,
        "tools": flat("input_schema"),
        "tool_choice": {"type": "tool", "name": "clock", "disable_parallel_tool_use": True},
        "messages": [
            user(),
            {
                "role": "assistant",
                "content": [
                    {"type": "text", "text": "Looking."},
                    {"type": "tool_use", "id": "a", "name": "tide_table", "input": {"harbour": "Dover"}},
                ],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "At noon."}]},
        ],
    },
    "responses": {
        "instructions": "Be brief.",
        "max_output_tokens": 9,
        "tools": flat("parameters", type="function"),
        "tool_choice": {"type": "function", "name": "clock"},
        "parallel_tool_calls": False,
        "input": [
            user(),
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
            {"type": "function_call", "call_id": "a", "name": "tide_table", "arguments": ARGUMENTS},
            {"type": "function_call_output", "call_id": "a", "output": "At noon."},
        ],
    },
}


@pytest.mark.parametrize("api", OTHER_APIS)
def test_other_apis_are_read_alike_and_keep_their_route(api, save):
    path = save(OTHER_APIS[api])
    request = read_request(path)
    assert (request.route, request.body) == (f"/v1/{api}", OTHER_APIS[api])
    assert request.turn() == Turn(tool="clock", max_calls=1, needs_answer=True)
    assert tools_in(path) == TOOLS
    assert [(message.role, message.text, message.calls) for message in request.messages] == [
        ("system", "Be brief.", []),
        ("user", user()["content"], []),
        ("assistant", "Looking.", assistant("", ("a", ARGUMENTS))["tool_calls"]),
        ("tool", "At noon.", []),
    ]


def test_a_chat_request_is_kept_as_it_is(save):
    body = {"model": "m", "seed": 3, "messages": [user(), assistant("", ("a", "{")), result("a")], "tools": TOOLS}
    assert read_request(save(body)).body == body


SEA = {"type": "namespace", "name": "sea", "tools": flat("parameters", type="function")}
PATCH = {"type": "custom", "name": "apply_patch"}


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ([SEA, PATCH], ["sea__tide_table", "sea__clock", "apply_patch"]),
        (SEA, ["sea__tide_table", "sea__clock"]),
        ({"input": "Hello.", "tools": [SEA, {"type": "web_search"}]}, ["sea__tide_table", "sea__clock"]),
        ({"input": [{"type": "additional_tools", "tools": [PATCH]}, user()]}, ["apply_patch"]),
        (
            {
                "input": "Hello.",
                "tools": [SEA, PATCH],
                "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [PATCH]},
            },
            ["apply_patch"],
        ),
    ],
    ids=["loose", "one namespace", "namespace", "additional_tools", "allowed_tools"],
)
def test_tools_have_the_names_that_the_server_gives_them(content, names, save):
    assert list(read_request(save(content)).toolset().signatures) == names
