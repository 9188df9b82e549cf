"""What the mask allows round the calls: prose, drift, slips, levels, counts and reasoning."""

from textwrap import indent

import pytest

from hermes_xml.grammar import Turn, read_tools, reasoning_after, render_call
from hermes_xml.logits import build_mask
from tests.grammar.masks import Masked, matcher_for, tool
from tests.parsing.reading import calls, codes, read
from tests.parsing.test_outputs import CASES

TIDES = tool("tides", ["harbour"], harbour={"type": "string"}, days={"type": "integer", "maximum": 2000})
CALL = render_call("tides", {"days": 3, "harbour": "Skarn"})
BAD = render_call("tides", {"days": "three", "harbour": "Skarn"})
MEANT = [("tides", {"days": 3, "harbour": "Skarn"})]

PROSE = [
    "",
    "Wrap it in <tool_call></tool_call> tags, or **<function=name>**. 标签<function=名称>用于",
    'Hermes writes `<tool_call>{"name": "x"}</tool_call>`.',
    "A closer:\n</parameter>\nand </think> too.",
    f"So:\n```\n{CALL}\n```\nor\n````md\n```\n{CALL}\n<tool_call></tool_call>\n```\n````\nDone.",
    f"~~~\n{CALL}\n~~~",
    f"Like `{CALL}` here.",
    *(f"So:\n\n{indent(BAD, lead)}\n\nSee?" for lead in ("    ", "\t", "> ", ">", "> > ", " > ", "  > ")),
    "```jinja\n{{ '<tool_call>\\n<function=' + name }}\n<parameter=a>\n</parameter>\n<parameter=b>\n```",
    'Use ``` to fence, as in\n```py\ns.split("```")\n```\n```inline``` too\n- ```\n  a\n  ```\n```\n```',
]


@pytest.mark.parametrize("level", ["types", "schema"])
@pytest.mark.parametrize("prose", PROSE)
def test_prose_passes_and_the_next_call_is_masked(prose, level):
    masked = Masked(TIDES, level=level, max_calls=1)
    assert masked.takes(prose)
    assert masked.takes(f"{prose}\n\n{CALL}")
    assert not masked.takes(f"{prose}\n\n{BAD}")
    assert calls(read(f"{prose}\n\n{CALL}", [TIDES])) == MEANT


def test_a_fence_may_stay_open():
    assert all(map(Masked(TIDES).takes, ["```py\nx", "So:\n```\nx\n"]))


@pytest.mark.parametrize(
    "case", [c for c in CASES if c["kind"] == "prose-not-call" and c["tools"]], ids=lambda c: c["id"]
)
def test_prose_that_is_no_call_passes(case):
    assert Masked(*case["tools"], level="types").takes(case["text"])


@pytest.mark.parametrize("lead", ["```\n", "So:\n~~~xml\n", "~~~\n", "`", '"'])
def test_a_call_that_may_be_an_example_is_checked_but_does_not_end_the_turn(lead):
    for options, thought in (({}, ""), ({"reasoning": "open", "needs_answer": True}, "Hm.</think>")):
        masked = Masked(TIDES, max_calls=1, **options)
        assert masked.takes(f"{thought}{lead}{CALL}\n```\nOr:\n{CALL}\n{CALL}")
        assert not masked.begins(thought + lead + BAD[: BAD.index("three") + 1])


@pytest.mark.parametrize(
    "before", ["<tool_call>", "<tool_call> ", "<function", "a>\n<parameter", f"{CALL}<tool_response"]
)
def test_no_character_leads_into_a_dead_end(before):
    masked, name = Masked(TIDES), CALL.index("tides")
    ways_on = ["", "x", "/tool_call>", *(CALL[start:] for start in range(name + 1))]
    for text in (before + chr(code) for code in (10, *range(32, 127))):
        assert not masked.begins(text) or any(masked.takes(text + way) for way in ways_on), text


@pytest.mark.parametrize(
    "options", [{"required": True}, {"tool": "tides"}, {"answer": 'root ::= "a"'}, {"max_calls": 1}]
)
def test_a_line_break_may_follow_the_last_call(options):
    assert Masked(TIDES, **options).takes(CALL + "\n")


def test_a_key_that_is_glued_to_a_closer_is_checked():
    masked, start = (
        Masked(TIDES),
        "<tool_call>\n<function=tides>\n<parameter=harbour>\nSkarn</parameter><parameter=days>",
    )
    assert masked.takes(f"{start}\n3\n</parameter>\n</function>\n</tool_call>")
    assert not masked.begins(f"{start}\nthree")


@pytest.mark.parametrize(
    "head",
    [
        *("THOfunction=tides>", "Thefunction=tides>", "<a function=tides>", "THO=tides>", 'THO<commit fd="tides">'),
        *("THO<stage>", "THO</x>", "THO<tool_call>", "<task_1>", "<tool_code>", "<a.b/>", "</thought>", "<a b='c'>"),
    ],
)
def test_a_call_that_has_lost_its_head_passes_and_runs_only_if_it_fits(head):
    masked = Masked(TIDES, level="types")
    good, bad = (text.replace("<tool_call>\n<function=tides>", head) for text in (CALL, BAD))
    assert masked.takes(good) and calls(read(good, [TIDES])) == MEANT
    assert not (masked.takes(bad) and read(bad, [TIDES]).calls)


def test_a_result_cannot_follow_a_call():
    masked = Masked(TIDES)
    assert masked.takes(f"<tool_response> comes back.\n{CALL}\nI await the `<tool_response>`.")
    assert not masked.begins(f"{CALL}\n<tool_response>")


@pytest.mark.parametrize(
    "answer", ["a", "\n\n好", " 5", "<b>a</b>", "```\nx\n```", "<tool_call> is a tag.", f" \n\n{CALL}"]
)
def test_a_turn_that_needs_an_answer_can_end_only_after_one(answer):
    masked, free = Masked(TIDES, reasoning="open", needs_answer=True), Masked(TIDES, reasoning="open")
    assert masked.takes(f"Hm.</think>{answer}")
    assert not masked.takes(f"Hm.</think>{answer}\n{BAD}")
    for empty in ("", "Hm.", "Hm.</think>", "Hm.</think>\n \n", f"{CALL}\nNo.</think>"):
        assert free.takes(empty) and not masked.takes(empty)


def test_special_tokens_are_kept_out_unless_the_engine_hides_them():
    toolset = read_tools([TIDES])
    masks = [build_mask(toolset, Turn(), special_tokens=tokens) for tokens in (None, (), ["<|audio_pad|>"])]
    for value, taken in (("a <|view model", [False, True, True]), ("<|audio_pad|>", [True, True, False])):
        text = render_call("tides", {"harbour": value})
        assert [matcher_for(mask).accept_string(text) for mask in masks] == taken


def test_prose_between_and_after_calls():
    assert Masked(TIDES).takes(f"One.\n{CALL}\nTwo, with </parameter> in it.\n{CALL}{CALL}\nDone.")


@pytest.mark.parametrize(
    ("strict", "drifted"),
    [
        ("<parameter=days>", "<parameter days>"),
        ("<parameter=days>", "<parameter<days>>"),
        ("<function=tides>", '<function name="tides">'),
        ("3\n</parameter>", "3</parameter>"),
        ("<tool_call>\n<function=tides>\n", '<tool_call>{"name": "tides"'),
        ("</parameter>\n</function>", "</parameter>\n</parameter>\n</function>"),
        ("</parameter>\n</function>", "</parameter>\n\n</function>"),
        ("</parameter>\n</function>", "</parameter>\n<unit>feet</unit>\n</function>"),
        ("</function>\n</tool_call>", "</function>"),
    ],
)
def test_drift_is_blocked(strict, drifted):
    assert not Masked(TIDES, level="types").takes(CALL.replace(strict, drifted))


@pytest.mark.parametrize(
    "lead", ["", " ", "Now.\n", "Now.", "I will run ", "`", "<tool_call>", "<tool_call>\r\n", "<tool_call>  \n "]
)
def test_a_call_without_its_wrapper_is_masked(lead):
    masked = Masked(TIDES)
    good, bad = (text.removeprefix("<tool_call>\n").removesuffix("\n</tool_call>") for text in (CALL, BAD))
    assert masked.takes(lead + good)
    assert not masked.takes(lead + bad)


@pytest.mark.parametrize(
    "ending",
    [
        "</parameter>\n</function>\n</tool_call>",
        "</parameter></function></tool_call>",
        "\n  </parameter>\n  </function>\n  </tool_call>",
        "\n</parameter/>\n</function>\n</tool_call>",
        "\n</function>\n</tool_call>",
        "\n</parameter>\n</tool_call>",
        "</parameter>\n</tool_call>",
        "\n</tool_call>",
    ],
)
def test_a_slip_can_finish(ending):
    text = CALL[: CALL.index("Skarn") + 5] + ending
    for turn, count in ((text, 1), (f"{text}\n{CALL}", 2), (f"{text}\nDone.", 1)):
        assert Masked(TIDES).takes(turn)
        reply = read(turn, [TIDES])
        assert calls(reply) == MEANT * count
        assert reply.calls[0].outcome == "repaired"


def test_a_closing_wrapper_in_a_string_leaves_the_rest_masked():
    masked, value = Masked(TIDES), "a\n</tool_call>\nb"
    assert masked.takes_call({"harbour": value, "days": 3}, "tides")
    assert not masked.takes_call({"harbour": value, "days": "three"}, "tides")


def test_types_passes_names_and_bounds_on_as_written():
    tools = [tool("delete_repository", id={"type": "integer"}), TIDES]
    for name, arguments, code in (
        ("delete_release", {"tag": "v1"}, "undeclared_tool"),
        ("delete_repo", {}, "undeclared_tool"),
        ("delete_repository.2", {"id": "a"}, "undeclared_tool"),
        ("tides", {"harbour": "a", "days": 5000}, "invalid_value"),
    ):
        assert Masked(*tools, level="types").takes_call(arguments, name)
        assert not Masked(*tools, level="schema").takes_call(arguments, name)
        reply = read(render_call(name, arguments), tools)
        assert (calls(reply), codes(reply)) == ([(name, arguments)], [code])
    assert not Masked(*tools, level="types").takes_call({"id": "a"}, "delete_repository")


def test_strict_tools_and_forced_choices_close_what_types_leaves_open():
    strict = tool("s", strict=True, n={"type": "integer", "maximum": 3})
    assert not Masked(strict, TIDES, level="types").takes_call({"n": 4}, "s")
    assert Masked(strict, TIDES, level="types").takes_call({}, "other")
    assert not Masked(strict, level="types").takes_call({}, "other")
    assert not Masked(TIDES, level="types", required=True).takes_call({}, "other")
    named = Masked(strict, TIDES, level="types", tool="s")
    assert named.takes_call({}, "s")
    assert not named.takes(CALL)


@pytest.mark.parametrize("required", [False, True])
@pytest.mark.parametrize("limit", [1, 3, 64, 200])
def test_the_turn_ends_after_one_call_or_at_the_first_past_the_cap(limit, required):
    masked = Masked(TIDES, max_calls=limit, required=required)
    text = "\n".join([CALL] * (1 if limit == 1 else limit + 1))
    assert masked.takes(text)
    assert not masked.begins(text + "\n<")


def test_required_starts_at_the_call():
    masked = Masked(TIDES, required=True)
    assert not masked.takes("")
    assert not masked.begins("Sure")


def test_reasoning_is_masked_and_its_calls_do_not_count():
    masked = Masked(TIDES, reasoning="open", required=True, max_calls=1)
    for text in (f"Hm.\n</think>\n\n{CALL}", f"Hm.\n{CALL}", f"{CALL}\n</think>\n\n", f"{CALL}\nNo.</think>{CALL}"):
        assert masked.takes(text)
        assert calls(read(text, [TIDES], reasoning="open")) == MEANT
    for text in ("Hm.", "Hm.</think>", f"{CALL}\nNo.", f"{CALL}\nNo.</think>", BAD, f"</think>{BAD}"):
        assert not masked.takes(text)


@pytest.mark.parametrize("level", ["types", "schema"])
def test_a_call_in_the_reasoning_may_be_given_up_inside_a_string(level):
    masked, begun = Masked(TIDES, reasoning="open", level=level), CALL[: CALL.index("Skarn")] + "no, wait.\n</think>"
    assert masked.takes(f"{begun}\n\nNo call is needed.")
    assert masked.takes(f"{begun}\n\n{CALL}")
    assert calls(read(f"{begun}\n\n{CALL}", [TIDES], reasoning="open")) == MEANT
    assert not masked.begins(CALL.replace("harbour", "days"))


def test_the_model_may_open_reasoning_itself():
    masked = Masked(TIDES, reasoning="optional", required=True)
    assert masked.takes(CALL)
    assert masked.takes(f"<think>\nHm.\n</think>\n\n{CALL}")
    assert not masked.begins("Hm.")


def test_a_budget_may_close_the_reasoning_anywhere():
    masked, thought = Masked(TIDES, reasoning="open", budgeted=True), f"Hm.\n{CALL}"
    for length in range(len(thought) + 1):
        text = f"{thought[:length]}</think>\n\n{CALL}"
        assert masked.takes(text)
        assert not masked.takes(text.removesuffix(CALL) + BAD)
        reply = read(text, [TIDES], reasoning="open")
        assert (calls(reply), reply.reasoning) == (MEANT, thought[:length])


def test_a_formatted_answer_stands_beside_the_calls():
    masked = Masked(TIDES, answer='root ::= "yes" | "no"')
    assert [masked.takes(text) for text in ("yes", CALL, "maybe")] == [True, True, False]


@pytest.mark.parametrize(
    ("tail", "state"),
    [
        ("assistant\n<think>\n", "open"),
        ("<think>\n\n</think>\n\n", "closed"),
        ("<think>?<|im_start|>assistant\n", "optional"),
    ],
)
def test_reasoning_after(tail, state):
    assert reasoning_after(tail) == state
