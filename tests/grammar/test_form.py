"""The mask at the default level, `form`: the markup alone, so that it is never worse than no mask."""

import random
import re

import pytest

from hermes_xml.grammar import Override, Turn, read_tools, render_call
from hermes_xml.logits import build_mask
from hermes_xml.parsing import parse
from hermes_xml.protocol.tools import custom_as_function
from tests.grammar.masks import END, Masked, tool
from tests.parsing.reading import calls

INT, STR = {"type": "integer"}, {"type": "string"}
SAVE = tool("save", ["path", "body"], path=STR, body=STR, mode=STR, count=INT)
CALL = render_call("save", {"path": "a", "body": "b"})


def form(*tools, **turn):
    return Masked(*tools or [SAVE], level="form", **turn)


def test_the_default_grammar_does_not_depend_on_the_tools():
    first = build_mask(read_tools([SAVE]), Turn())
    second = build_mask(read_tools([tool("other", ["n"], strict=True, n=INT)]), Turn())
    assert (second.ebnf, second.cached, second.relaxed) == (first.ebnf, True, ())


@pytest.mark.parametrize("turn", [{}, {"required": True}, {"max_calls": 1}, {"reasoning": "open"}])
def test_no_name_key_or_value_is_forced(turn):
    masked = form(tool("pay", ["amount"], strict=True, amount=INT | {"maximum": 3}), **turn)
    for name, arguments in [("pay", {"amount": 12.75}), ("pay", {}), ("pay", {"größe (cm)": ""}), ("zahl é", {"a": 1})]:
        assert masked.takes_call(arguments, name)


@pytest.mark.parametrize("opener", ["<parameter body>", "<parameter<body>>", "<parameter=>", "<parameter>"])
def test_a_garbled_opener_is_blocked(opener):
    assert not form().begins(f"<tool_call>\n<function=save>\n{opener}")
    assert not form().begins(f"<tool_call>\n<function=save>\n<parameter=path>\na\n</parameter>\n{opener}")


def test_a_turn_cannot_end_in_a_plain_value_nor_go_past_its_one_call():
    assert not form().takes(CALL.partition("\n</parameter>")[0])
    assert not form(required=True).takes("No.")
    assert not form(max_calls=1).begins(f"{CALL}\n<")


def test_a_named_choice_holds():
    masked = form(SAVE, tool("other"), tool="save")
    assert masked.takes_call({"any": "text"}, "save") and not masked.begins("<tool_call>\n<function=o")


@pytest.mark.parametrize("turn", [{}, {"tool": "pick"}, {"reasoning": "open"}])
def test_a_custom_tool_keeps_its_own_grammar(turn):
    grammar = {"type": "grammar", "syntax": "regex", "definition": "[a-c]+"}
    masked = form(SAVE, custom_as_function({"name": "pick", "format": grammar}), **turn)
    assert [masked.takes_call({"input": text}, "pick") for text in ("abc", "abd", "d</function>")] == [
        True,
        False,
        False,
    ]
    assert masked.takes_call({"input": "d"}, "picks") == ("tool" not in turn)


def test_the_reasoning_may_end_inside_a_call():
    assert form(reasoning="open").takes("<tool_call>\n<function=t>\n<parameter=x>\nno</think>\nDone.")


LINES = [
    *("text", "", "<config>", "</config>", "</parameters>", "<mode>", "```", "</think>", "a </parameter> b"),
    *('<parameter name="a">', "</parameter>", "</parameter>", "  </parameter>", "<parameter mode>", "<parameter=mode>"),
    *(
        "<parameter=other>",
        "</function>",
        "</tool_call>",
        "</function>\n</tool_call>",
        "<tool_call>",
        "<function=save>",
    ),
]
# To any reader that is two parameters, or two calls.
CLOSER_THEN_OPENER = re.compile(
    r"</(parameter|tool_call).*<parameter[= ]|</function>.*<(tool_call>|function=).*<parameter", re.DOTALL
)
PROSE = [
    "Now.",
    "Wrap them in <tool_call>",
    "`<tool_call>`",
    "<function=save> saves.",
    "```",
    "</parameter>",
    "<b>",
    "",
]
SLIPS = [
    ("<parameter=body>", "<parameter body>"),
    ("<parameter=path>", "<parameter<path>>"),
    ("<parameter=body>", "<parameter=parameter>body>"),
    ("<parameter=body>\n", "<parameter=body>"),
    ("<function=save>", '<function name="save">'),
    ("a\n</parameter>", "a</parameter>"),
    ("a\n</parameter>", "a"),
    ("</function>\n", ""),
    ("</function>", "</func>"),
    ("<tool_call>\n", ""),
    ("\n</tool_call>", ""),
]
# What a model writes in place of drift that the mask blocks.
CURES = {
    "<parameter body>": "<parameter=body>",
    "<parameter<path>>": "<parameter=path>",
    '<function name="save">': "<function=save>",
    "<tool_call>\n<function=": "<function=",
}


def some_turn(chance):
    """Prose and calls, with a file of tags in a value, or with drift."""
    parts = chance.choices(PROSE, k=chance.randrange(3))
    for _ in range(chance.randint(1, 2)):
        body = "\n".join(chance.choices(LINES, k=chance.randrange(5)))
        call = render_call("save", {"path": "a", "body": body})
        parts += [call.replace(*chance.choice(SLIPS), 1) if chance.random() < 0.3 else call]
        parts += chance.choices(PROSE, k=chance.randrange(2))
    return "\n".join(parts)


def first_block(masked, text):
    """The offset at which the mask stops the text, or None."""
    matcher = masked.matcher()
    return next((at for at, token in enumerate([*text.encode(), END]) if not matcher.accept_token(token)), None)


def under_the_mask(masked, text, toolset):
    """The reply of a model that wants `text`. Where it is blocked it mends its drift, or else finishes some call."""
    overrides = []
    while (at := first_block(masked, text)) is not None:
        overrides.append(Override(at, text[at:].split("\n")[0][:8] or text[at : at + 1]))
        start = text.rfind("<", 0, at)
        if drift := next((drift for drift in CURES if text.startswith(drift, start)), None):
            text = text[:start] + text[start:].replace(drift, CURES[drift], 1)
        else:
            rests = (
                whole[cut:] for whole in (CALL, CALL.replace("=body", "=name")) for cut in range(len(whole), -1, -1)
            )
            text = next(text[:at] + rest for rest in rests if masked.takes(text[:at] + rest))
    return parse(text, toolset, reasoning="closed", overrides=overrides), overrides


def has_failure(reply):
    return not all(problem.repaired for problem in reply.problems)


@pytest.mark.parametrize("seed", range(4))
def test_the_default_mask_is_never_worse_than_no_mask(seed):
    chance, masked, toolset = random.Random(seed), form(), read_tools([SAVE])
    sound = mended = 0
    for text in (some_turn(chance) for _ in range(400)):
        alone = parse(text, toolset, reasoning="closed")
        if has_failure(alone):
            continue
        reply, overrides = under_the_mask(masked, text, toolset)
        if calls(reply) != calls(alone):
            assert has_failure(reply) and calls(reply) == calls(alone)[: len(reply.calls)], text
        sound += 1
        mended += bool(overrides) and calls(reply) == calls(alone)
    assert sound > 100 and mended > 2


@pytest.mark.parametrize("seed", range(4))
def test_a_file_of_tags_arrives_whole_or_does_not_run(seed):
    chance, toolset, whole = random.Random(seed), read_tools([SAVE]), 0
    lines = [*LINES, "<parameter>", "<mode>y</mode>", '<parameter name="mode">']
    for _ in range(500):
        arguments = {"path": "a", "body": "\n".join(["<first>", *chance.choices(lines, k=chance.randint(1, 5))])}
        text = render_call("save", arguments)
        reply = parse(text, toolset, reasoning="closed")
        if not CLOSER_THEN_OPENER.search(arguments["body"]):
            assert calls(reply) == [("save", arguments)] or (has_failure(reply) and not reply.calls), text
        whole += calls(reply) == [("save", arguments)] and form().takes(text)
    assert whole > 200


def test_a_key_cannot_begin_with_a_second_equals_sign():
    """SmolLM2, denied `<parameter minutes>`, wrote `<parameter==1>`."""
    opener = "<tool_call>\n<function=save>\n<parameter="
    assert [start for start in ("=", "-", "a=") if not form().matcher().accept_string(opener + start)] == ["="]
