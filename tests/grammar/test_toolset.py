"""Bad, hostile and oversized tools."""

import pytest

from hermes_xml.grammar import ToolError, Turn, read_tools, render_call, specialise
from hermes_xml.grammar.schema.checking import CheckBudget, check
from hermes_xml.grammar.schema.regexes import PatternSearch
from hermes_xml.logits import build_mask
from tests.grammar.masks import Masked, tool, with_schema
from tests.parsing.reading import calls, read

INT = {"type": "integer"}


def nested(levels):
    schema = INT
    for _ in range(levels):
        schema = {"type": "object", "properties": {"a": {"anyOf": [schema, {"type": "null"}]}}}
    return schema


@pytest.mark.parametrize(
    ("tools", "cause"),
    [
        ({"name": "a"}, "must be a list"),
        ([], "is empty"),
        (["a"], r"tools\[0\] must be an object"),
        ([tool(), {"function": {}}], r"tools\[1\] has no name"),
        ([with_schema("a")], "must be an object, not str"),
        ([with_schema({"default": object()})], "are not JSON"),
        ([tool("a>b")], "no tool is usable.*'>'"),
        ([tool(f"t{n}") for n in range(1025)], "limit of 1024"),
        ([tool(a={"description": "x" * 4_000_001})], "larger than the limit"),
        ([with_schema(nested(65))], "deeper than the limit"),
        ([tool(), with_schema(nested(65), "late")], "'late' nests deeper"),
        ([with_schema(nested(3000))], "deeper than the limit"),
    ],
)
def test_errors_name_their_cause(tools, cause):
    with pytest.raises(ToolError, match=cause):
        read_tools(tools)


def test_a_named_tool_must_be_usable():
    toolset = read_tools([tool(), tool("a\nb")])
    for name, cause in (("other", "not in the tools"), ("a\nb", "cannot be written")):
        with pytest.raises(ToolError, match=cause):
            specialise(toolset, Turn(tool=name))


def test_one_bad_tool_does_not_block_the_rest():
    tools = [tool(""), tool("a>b"), tool("needs", ["x\ny"]), tool("t", **{"x>": INT, "n": INT})]
    assert [skipped.name for skipped in read_tools(tools).skipped] == ["", "a>b", "needs"]
    assert Masked(*tools).takes_call({"n": 1})
    assert Masked(*tools).relaxed == {("x>", "properties")}


def test_two_tools_of_one_name_take_either_schema():
    masked = Masked(tool(required="a", a=INT), tool(required="b", b=INT))
    assert [masked.takes_call(dict.fromkeys(keys, 1)) for keys in ("a", "b", "", "c")] == [True, True, False, False]


@pytest.mark.parametrize("level", ["types", "schema"])
@pytest.mark.parametrize("word", ['a" | value //', "\\", "/x/", "éa", "天气 1", " a ", "'a'", "a<b", "\0", "a=b"])
def test_names_and_keys_are_data(word, level):
    masked = Masked(tool(word, [word], **{word: {"type": "object", "properties": {word: INT}}}), level=level)
    arguments = {word: {word: 1}}
    assert masked.takes_call(arguments, word)
    assert not masked.takes_call({word: {word: "a"}}, word)
    reply = read(render_call(word, arguments), masked.tools)
    assert (calls(reply), reply.problems) == ([(word, arguments)], [])


def test_each_shape_of_tool_gives_the_same_toolset():
    schema = {"type": "object", "properties": {"a": INT}}
    shapes = [{"name": "t", key: schema} for key in ("parameters", "input_schema", "inputSchema")]
    assert {read_tools([shape]) for shape in shapes} == {read_tools([with_schema(schema)])}


def test_a_repeated_toolset_is_built_once():
    first, second = (build_mask(read_tools([tool("built_once", a=INT)]), Turn(level="types")) for _ in range(2))
    assert (first.cached, second.cached, first.ebnf) == (False, True, second.ebnf)


def _chain(size, link):
    definitions = {f"d{n}": link({"$ref": f"#/$defs/d{n + 1}"}, n) for n in range(size)}
    return {"properties": {"a": {"$ref": "#/$defs/d0"}}, "$defs": definitions | {f"d{size}": INT}}


def _product(size):
    return {"allOf": [{"anyOf": [{"properties": {f"{k}{n}": INT}} for k in "ab"]} for n in range(size)]}


GROWING = {
    "fan-out": lambda size: _chain(size, lambda ref, _: {"type": "object", "properties": {"a": ref, "b": ref}}),
    "allOf chain": lambda size: _chain(size, lambda ref, _: {"allOf": [ref, ref]}),
    "anyOf chain": lambda size: _chain(size, lambda ref, n: {"anyOf": [ref, {"const": n}, ref]}),
    "allOf product": _product,
    "bounds": lambda size: {"properties": {"a": {"maxItems": 10**size, "maxLength": 10**size, "maximum": 10**size}}},
    "pattern": lambda size: {"properties": {"a": {"pattern": f"^(a|b)*a(a|b){{{size}}}$"}}},
}


@pytest.mark.parametrize("make", GROWING.values(), ids=GROWING)
def test_grammars_grow_about_linearly(make):
    small, large = (Masked(with_schema(make(size))) for size in (40, 400))
    assert len(large.mask.ebnf) < 15 * len(small.mask.ebnf)
    assert large.takes_call({})


def test_the_promised_sizes_are_served():
    tools = [tool(f"t{n}", **{f"k{n}": {"type": "string", "description": "x" * 4200}}) for n in range(512)]
    value = 1
    for _ in range(32):
        value = {"a": value}
    masked = Masked(*tools, with_schema(nested(32)))
    assert masked.takes_call({"k511": "a"}, "t511")
    assert masked.takes_call(value)


SLOW_PATTERN, SLOW_TEXT = "^(a|aa)+$", "a" * 80 + "b"


def test_a_timeout_stays_within_its_turn():
    signature = read_tools([tool(v={"type": "string", "pattern": SLOW_PATTERN})]).signatures["t"]

    def codes(text, budget):
        return [misfit.code for misfit in check(signature, {"v": text}, budget)]

    turn = CheckBudget()
    assert codes(SLOW_TEXT, turn) == codes("b", turn) == ["unchecked_call"]
    assert codes("b", CheckBudget()) == ["invalid_value"]


def test_a_turn_has_one_budget_for_all_its_patterns():
    turn = PatternSearch()
    for number in range(200):
        turn.search(f"{SLOW_PATTERN}|{number}", SLOW_TEXT)
    assert turn.search("a", "a") is None


def test_a_toolset_that_timed_out_is_read_again():
    tools = [with_schema({"properties": {SLOW_TEXT: INT}, "patternProperties": {SLOW_PATTERN: INT}})]
    first = read_tools(tools)
    specialise(first, Turn(level="types"))
    assert first.timed_out
    assert read_tools(tools) is not first
    assert read_tools([tool()]) is read_tools([tool()])
