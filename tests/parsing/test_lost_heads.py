"""Calls whose head is junk or out of place, and calls that run into the next."""

import pytest

from hermes_xml.grammar import render_call
from tests.grammar.masks import tool
from tests.parsing.reading import calls, codes, read

STR = {"type": "string"}
RUN = tool("run", ["line"], line=STR, seconds={"type": "integer"})
TOOLS = [RUN, tool("save", ["path"], path=STR), tool("clock"), tool("list", path=STR)]
LINE = "<parameter=line>\nls\n</parameter>\n"
END = "</function>\n</tool_call>"
LS = ("run", {"line": "ls"})

NAMED = ["THOfunction=run>", "function=run>", 'So, function="run">', "THO=run>", "THOrun>", 'THO<commit fd="run">']
NAMELESS = [
    "THO<stage>",
    "<masking>",
    "THO</x>",
    "THO<function>",
    "THO<tool_call>",
    "<tool_call>",
    "Let me look.\n",
    "",
]


@pytest.mark.parametrize(("head", "tools"), [*((h, TOOLS) for h in NAMED), *((h, [RUN]) for h in NAMED + NAMELESS)])
def test_a_whole_body_is_a_call_of_the_named_or_only_tool(head, tools):
    reply = read(f"Hm.\n</think>\n\n{head}\n{LINE}{END}", tools, reasoning="open")
    assert (calls(reply), codes(reply)) == ([LS], ["drifted_opener"])
    assert "parameter" not in reply.content


@pytest.mark.parametrize(
    ("text", "tools"),
    [
        *((f"{head}\n{LINE}{END}", TOOLS) for head in NAMELESS),
        *((f"{head}\n{LINE}{END}", [RUN]) for head in ('<invoke name="drop">', "ction=drop>", "<name>drop</name>")),
        (f"<tool_call>\n<drop>\n{LINE}{END}", [RUN]),
        (f"THO<stage>\n{LINE}", [RUN]),
        (f"THO<stage>\n<parameter=seconds>\n3\n</parameter>\n{END}", [RUN]),
        (f"THO<stage>\n<parameter=other>\n3\n</parameter>\n{LINE}{END}", [RUN]),
        (f"THO seconds>\n3\n</parameter>\n{LINE}{END}", [RUN]),
        (f"```\nfunction=run>\n{LINE}{END}\n```", [RUN]),
        (f"Like `<function=run>\n{LINE}{END}` here.", [RUN]),
    ],
)
def test_no_name_and_no_start_of_a_body_is_guessed(text, tools):
    reply = read(text, tools)
    assert (reply.calls, reply.content) == ([], text)
    assert reply.problems


def test_a_written_name_is_passed_on_whatever_it_is():
    assert calls(read(f"THOfunction=clock>\n{END}", TOOLS)) == [("clock", {})]
    assert "undeclared_tool" in codes(read(f"THOfunction=drop>\n{LINE}{END}", [RUN]))


@pytest.mark.parametrize("opener", ["<function={}>\n", "<parameter={}>\n"])
@pytest.mark.parametrize("closer", ["", "</function>\n"])
def test_each_head_begins_a_call(opener, closer):
    clock, run = opener.format("clock"), opener.format("run") + LINE
    reply = read(f"<tool_call>\n{clock}{closer}{run}{closer}{run}{closer}{clock}{END}", TOOLS)
    assert calls(reply) == [("clock", {}), LS, LS, ("clock", {})]


@pytest.mark.parametrize("start", ["<function=run>\n<parameter=seconds>\n3\n</parameter>\n", "<function=list>\n"])
def test_a_call_that_was_given_up_for_the_next_function_stops_that_too(start):
    reply = read(f"<tool_call>\n{start}<function=run>\n{LINE}{END}", TOOLS)
    assert (reply.calls, [call.cause for call in reply.refused]) == ([], ["cut_call", "after_refused_call"])


def test_a_key_may_have_the_name_of_a_tool():
    arguments = {"line": "ls", "save": "yes"}
    assert calls(read(render_call("run", arguments), TOOLS)) == [("run", arguments)]
