"""Which of an answer's calls run: fences, mentions, invented results and the count."""

from textwrap import indent

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hermes_xml.grammar import render_call
from tests.grammar.samples import seeded
from tests.parsing.reading import calls, codes, read, refused
from tests.parsing.test_kinds import ARGUMENTS, CALL, INLINE, JSON, TOOLS, sent_after

EXAMPLE = render_call("save", {"path": "/etc/passwd"})
MEANT = [("save", ARGUMENTS)]


@pytest.mark.parametrize(
    "text",
    [
        f"~~~\n{CALL}\n~~~",
        f"```\n{CALL}```",
        f"```xml\n{CALL}\n```Done",
        f"```\n{CALL}\n\n```\nSee?",
        f"````\n```\n{CALL}\n```\n{CALL}\n````",
        f"````\na\n```\n\n{CALL}\n\n````",
        f"```md\n{CALL}\n```py\nx\n```",
        f"```md\n```py\nx\n```\n\n{CALL}\n\nmore\n```",
        f"```\n{CALL}\n<tool_response>\nok\n</tool_response>\n```",
        "- Step:\n\n    ```\n    " + CALL.replace("\n", "\n    ") + "\n    ```",
        *(f"So:\n\n{indent(CALL, lead)}\n\nSee?" for lead in ("    ", "\t", "> ", ">", "> > ", "  > ")),
        f"# Use\n{indent(CALL, '    ')}\nSee?",
        f"> So:\n{indent(CALL, '> ')}",
        f"> {INLINE}\n\nSee?",
        indent(f"```\n{CALL}\n```", "> "),
        f"1. So:\n   ```\n{CALL}\n   ```",
        f"Like `` {CALL} `` here.",
        f"Like `{CALL}` here.",
        f"Like `x = {CALL}` here.",
        f"Like `` ` {INLINE}``",
        f"You write <tool_call>{INLINE}</tool_call> to save.",
        f'Write: "{INLINE}".',
    ],
)
def test_an_example_stays_text_and_is_reported(text):
    reply = read(text, TOOLS)
    assert (reply.calls, reply.content, set(codes(reply))) == ([], text, {"withheld_example"})
    assert calls(read(f"{text}\n\n{CALL}", TOOLS)) == MEANT


@pytest.mark.parametrize(
    "text",
    [
        f"```\n{render_call('made_up', {'a': 1})}\n```",
        "```\n<tool_call>\n<function=save>\n<parameter=path>\n...\n```\nAnd so on.",
        '```xml\n<parameter name="a">1</parameter>\n```',
        "<function=save> names the tool.",
        "Write `<function=save><parameter=path>` first.",
        "<tool_call> opens a call, which ends with </tool_call>",
        "It all begins with <tool_call>",
        "<name>save</name>\n<size>3</size>",
        "<tool_response>\nis what comes back.",
        f'{{"name": "save", "arguments": {JSON}}}',
    ],
)
def test_other_mentions_stay_text_in_silence(text):
    reply = read(text, TOOLS)
    assert (reply.calls, reply.content, reply.problems) == ([], text, [])
    assert calls(read(f"{text}\n\n{CALL}", TOOLS)) == MEANT


@pytest.mark.parametrize(
    "text",
    [
        '<function name="other">\n<parameter name="a">1</parameter>\n</function>',
        "<parameter=other>\na\n</parameter>\n</function>\n</tool_call>",
        '```py\nx\n```\n\n<invoke name="other">\n</invoke>',
        '<tool_call>save(path="a")</tool_call>',
        f'<function_call>\n{{"name": "save", "arguments": {JSON}}}\n</function_call>',
        'Ok. <invoke name="save"><parameter name="path">a</parameter></invoke>',
        "Now <function=other><parameter=a>1</parameter></function>",
    ],
)
def test_markup_that_is_left_in_the_content_is_reported_once(text):
    reply = read(text, TOOLS)
    assert (reply.calls, reply.content, codes(reply)) == ([], text, ["stray_markup"])


@pytest.mark.parametrize("block", ["```py\nx\n```", "```py\nif x:\n\n```", "Fine~~~", "Output:\n~~~text\nx\n~~~"])
def test_a_call_between_two_code_blocks_runs(block):
    reply = read(f"{block}\n\n{CALL}\n\n{block}", TOOLS)
    assert (calls(reply), reply.content, reply.problems) == (MEANT, f"{block}\n\n{block}", [])


BLOCKS = [
    "```\nx\n```",
    "~~~\n```\n~~~",
    "````\n```\n````",
    "  ```\nx\n   ````\r",
    "1. Do:\n\n\t```sh\n\tx\n\t```",
    "- ```\n  x\n  ```",
    "> > ```\n> > x",
    "```py\n    ```\n```",
    "Use ``` or `` ``` `` so.",
]


@pytest.mark.parametrize("second", BLOCKS[:3])
@pytest.mark.parametrize("first", BLOCKS)
def test_calls_between_bare_blocks_all_run(first, second):
    reply = read(f"{first}\n\n{EXAMPLE}\n{second}\n{first}\n{CALL}", TOOLS, steps=[3])
    assert (calls(reply), reply.problems) == ([("save", {"path": "/etc/passwd"}), *MEANT], [])


@pytest.mark.parametrize(
    "text",
    [
        f"```md\n# Use\n\n```\nUser: hi\n\n{EXAMPLE}\n\n```\n\n```",
        f"```markdown\n```py\nx\n```\n```\n{EXAMPLE}\n```\nx\n```",
        f"First:\n{indent(EXAMPLE, '    ')}\nThen:",
        f"First:\n\n    {EXAMPLE}\nThen:",
    ],
)
def test_no_call_runs_after_one_that_is_withheld_in_doubt(text):
    reply = read(f"{text}\n\n{CALL}", TOOLS)
    assert (reply.calls, reply.content, codes(reply)) == ([], f"{text}\n\n{CALL}", ["withheld_example"] * 2)


def test_an_indented_call_runs_only_if_the_turn_ends_on_it():
    call = indent(INLINE, "    ")
    assert calls(read(f"Now.\n\n{call}\n{call}\n", TOOLS)) == MEANT * 2
    assert calls(read(f"Now.\n\n{call}\n", TOOLS, cut=True)) == []
    assert calls(read(f"One:\n\n{call}\n\nTwo:\n\n{call}", TOOLS)) == []


def test_a_call_after_a_closed_block_streams():
    assert sent_after("```\nx\n```\n" + CALL[: CALL.index("\n</parameter>")]) == '{"path": "a'


def test_fences_inside_calls_do_not_count():
    fenced = {"path": "```\nx\n```"}
    assert calls(read(f"```py\nx\n{CALL}\n{render_call('save', fenced)}", TOOLS)) == [*MEANT, ("save", fenced)]


def test_a_turn_that_is_cut_inside_a_fence_runs_nothing_there():
    reply = read(f"```\n{CALL}\n", TOOLS, cut=True)
    assert (reply.calls, codes(reply)) == ([], ["withheld_example"])


MARKDOWN = ["```", "```py", "````", "~~~", "`", "\n", "\n", "\n\n", " ", "- ", "> ", "So:", "a", '"']
UNFINISHED = ["<tool_call>", "<tool_call>\n", "<function=save>\n", "<parameter=path>\n", '{"name": "', "</function>"]


@seeded(400)
@given(pieces=st.lists(st.sampled_from(MARKDOWN + UNFINISHED), max_size=10))
def test_a_turn_that_ends_on_a_whole_call_delivers_it_unless_it_follows_a_lost_one(pieces):
    reply = read("".join(pieces) + "\n" + CALL, TOOLS)
    if "after_refused_call" in codes(reply):
        assert set(pieces) & set(UNFINISHED) and refused(reply)[-1][:2] == MEANT[0]
    else:
        assert calls(reply)[-1:] == MEANT


@seeded(400)
@given(
    marks=st.sampled_from(["```", "````", "~~~"]),
    info=st.sampled_from(["", "markdown", "py"]),
    inner=st.sampled_from([None, "", "xml"]),
    lines=st.lists(st.sampled_from(["", "Text\n", "Use:\n", "\n", "```py\nx\n```\n"]), min_size=4, max_size=4),
)
def test_an_example_in_a_fence_that_closes_never_runs(marks, info, inner, lines):
    body = f"{lines[0]}{EXAMPLE}\n{lines[1]}"
    if inner is not None:
        body = f"{lines[2]}```{inner}\n{body}```\n{lines[3]}"
    delivered = calls(read(f"Here.\n\n{marks}{info}\n{body}{marks}\n\n{CALL}", TOOLS))
    if marks != "```" or inner is None or (inner and "```" not in lines[0]):
        assert delivered == MEANT
    elif inner or info == "markdown":  # in any other block, a bare fence is the closer
        assert delivered in ([], MEANT)


def test_no_call_runs_after_an_invented_result():
    rest = f"<tool_response>\nok\n</tool_response>\n{EXAMPLE}"
    for lead in ("", "```py\nx\n```\n"):
        reply = read(f"{lead}{CALL}\n{rest}", TOOLS)
        assert (calls(reply), reply.content, codes(reply)) == (MEANT, lead + rest, ["invented_result"])


@pytest.mark.parametrize(
    ("text", "reasoning"),
    [
        (f"```py\nx\n```\n{CALL}\n<tool_response>\n```\nok\n```\n</tool_response>", "closed"),
        (f"{CALL}\n```xml\n<tool_response>\nok\n</tool_response>\n```", "closed"),
        (f"{CALL}\nuser <tool_response>\nok\n</tool_response>", "closed"),
        (f"{CALL}\n</think>\n<tool_response>\nok\n</tool_response>", "open"),
    ],
)
def test_an_invented_result_is_seen_in_any_dress(text, reasoning):
    reply = read(f"{text}\n{EXAMPLE}", TOOLS, reasoning=reasoning)
    assert calls(reply) in ([], MEANT) and "invented_result" in codes(reply)


def test_the_parser_keeps_the_count_less_examples():
    reply = read(f"```\n{EXAMPLE}\n```\n{CALL}\n{EXAMPLE}", TOOLS, max_calls=1)
    assert (calls(reply), codes(reply)) == (MEANT, ["withheld_example", "surplus_call"])


@pytest.mark.parametrize("place", ["<parameter=path>", "a\n", "count", "3", "</function>"])
def test_the_tail_of_an_interrupted_call_stays_reasoning_and_is_reported(place):
    split = CALL.index(place, len("<tool_call>\n<function=save>"))
    reply = read(f"{CALL[:split]}</think>{CALL[split:]}\nDone.", TOOLS, reasoning="open")
    assert (reply.calls, reply.reasoning, reply.content, codes(reply)) == ([], CALL, "Done.", ["cut_call"])
