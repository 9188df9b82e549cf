"""The grammar of a custom tool's text."""

import itertools

import lark
import pytest

from hermes_xml.grammar import read_tools
from hermes_xml.grammar.schema.checking import check
from tests.grammar.masks import Masked, tool

EDITS = r"""
start: "== edits" LF file+ "== done" LF?  // a comment
?file: "== new " NAME LF ("+" line)+ -> new
     | "== change " NAME LF (["@" line] ("+" | "-" | " ") line)+
line: /.*/ LF
NAME: /.+/
%import common.LF
"""


def custom(definition, syntax="lark"):
    return tool(required=["input"], input={"type": "string", "x-grammar": {"syntax": syntax, "definition": definition}})


def misfits(masked, text):
    return [misfit.code for misfit in check(read_tools(masked.tools).signatures["t"], {"input": text})]


def test_a_patch_is_held_to_its_grammar():
    masked = Masked(custom(EDITS))
    assert masked.relaxed == set()
    valid = '== edits\n== new é.xml\n+<a>"\\</a>\n+\n== change b\n@ f\n-x\n+</parameter>\n== done'
    for text in (valid, valid + "\n"):
        assert masked.takes_call({"input": text})
        assert misfits(masked, text) == []
    for text in ("", "== edits\n== done", valid.replace("+\n", "\n"), valid.removesuffix("\n== done"), valid + "x"):
        assert not masked.takes_call({"input": text})
        assert misfits(masked, text) == ["invalid_value"]
        assert Masked(custom(EDITS), level="types").takes_call({"input": text})


@pytest.mark.parametrize(
    "definition",
    [
        'start: "a"~2 | "b"~1..3 "."',
        'start: _pair+ ["1"]\n_pair: "a" "b"?',
        "start: N (DOT N)?\nDOT.2: /\\./\n%import common.INT -> N",
        'start: "a" WORD "1"\nWORD: "a".."b" "."\n%import common (WS_INLINE, INT)\n%ignore WS_INLINE',
        'start: "\\x61" (/b|1/ |)',
    ],
)
def test_the_mask_takes_what_lark_takes(definition):
    masked, parser = Masked(custom(definition)), lark.Lark(definition)

    def parses(text):
        try:
            parser.parse(text)
        except lark.UnexpectedInput:
            return False
        return True

    texts = ["".join(chars) for size in range(5) for chars in itertools.product("ab1. ", repeat=size)]
    texts += [" a b. 1 ", "a b . 1"]
    assert any(map(parses, texts))
    assert [text for text in texts if masked.takes_call({"input": text}) != parses(text)] == []


def test_a_regular_expression_is_for_the_whole_text():
    masked = Masked(custom(r"\d+|none", "regex"))
    verdicts = {"12": True, "none": True, "12 cm": False, "a none": False, "12\n": False}
    assert {text: masked.takes_call({"input": text}) for text in verdicts} == verdicts
    assert {text: not misfits(masked, text) for text in verdicts} == verdicts


DOUBLING = "start: r0\n" + "".join(f"r{n}: r{n + 1} r{n + 1}\n" for n in range(60)) + 'r60: "a"'


@pytest.mark.parametrize(
    ("definition", "reason"),
    [
        ('start: "(" start? ")"', "recursive"),
        (r"start: /[\s\S]+/", "closing tag"),
        ('start: "a\\n</parameter>"', "closing tag"),
        ("start: X\n%import .secrets.X", "another grammar"),
        ("start: %json {}", "not Lark"),
        ("start: missing", "does not define"),
        ("", "does not define"),
        ('start: pair{"a"}\npair{x}: x x', "template"),
        ("start: X\n%declare X", "directive"),
        ('start: "a"~1000000000', "too many states"),
        ("start: /(/", "syntax"),
        ('start: "a"i', "flag"),
        (DOUBLING, "too long"),
        ("start: " + '("a" ' * 1000 + ")" * 1000, "too deep"),
    ],
    ids=lambda text: text[:24],
)
def test_an_unsafe_grammar_is_relaxed(definition, reason):
    masked = Masked(custom(definition))
    (relaxed,) = masked.mask.relaxed
    assert (relaxed.path, relaxed.keyword) == ("input", "x-grammar")
    assert reason in relaxed.reason
    assert masked.takes_call({"input": "any\ntext"})
    assert misfits(masked, "any\ntext") in ([], ["invalid_value"], ["unchecked_call"])
