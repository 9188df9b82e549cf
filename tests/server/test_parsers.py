"""The parsers through vLLM's own interfaces, alone and joined."""

import json
from functools import partial

import pytest
import xgrammar
from vllm.tool_parsers import ToolParserManager

from hermes_xml.protocol.refused_call import REFUSED_NAME
from tests.samples import CLOCK_CALL, GOOD, GOOD_CALL, THOUGHT, call, costly_tool
from tests.server.parsers import (
    CLOSED_PROMPT,
    OPEN_PROMPT,
    adjusted,
    chat_request,
    encode,
    joined,
    parser_class,
    read_streamed,
    read_whole,
    tokenizer,
)

WRONG = GOOD.replace("<parameter=port>", "<parameter port>")
each_way = pytest.mark.parametrize("read", [read_whole, read_streamed, partial(read_streamed, step=1000)])


def accepts(request, text, tags="plain"):
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo.from_huggingface(tokenizer(tags)))
    spec = request.structured_outputs
    grammar = (
        compiler.compile_grammar(spec.grammar) if spec.grammar else compiler.compile_structural_tag(spec.structural_tag)
    )
    return all(map(xgrammar.GrammarMatcher(grammar).accept_token, encode(text + "<|im_end|>", tags)))


@each_way
@pytest.mark.parametrize("tags", ["plain", "special", "spelled"])
def test_a_turn_is_masked_and_read_however_its_tags_are_tokenized(read, tags):
    cls = parser_class()
    request, text = adjusted(cls, tags=tags), f"{THOUGHT}See.\n{GOOD}\n{call('clock')}"
    assert accepts(request, text, tags) and not accepts(request, THOUGHT + WRONG, tags)
    assert read(cls, request, text, tags=tags) == ("Hm.", "See.", [GOOD_CALL, CLOCK_CALL])
    assert (request.skip_special_tokens is False) == (tags == "special")


def test_where_the_tags_are_special_tokens_the_grammar_keeps_the_others_out_of_values():
    request = adjusted(parser_class(), CLOSED_PROMPT, tags="special")
    assert accepts(request, call("tide", port="a <|view b"), "special")
    assert not accepts(request, call("tide", port="a <|audio_pad|> b"), "special")


@each_way
def test_a_call_that_ends_the_reasoning_counts_only_if_the_model_ended_the_turn(read):
    cls = parser_class()
    assert read(cls, adjusted(cls), f"Hm.\n{GOOD}")[2] == [GOOD_CALL]
    assert read(cls, adjusted(cls), f"Hm.\n{GOOD}", ended=False)[2] == []


@each_way
@pytest.mark.parametrize(("level", "calls"), [("types", [GOOD_CALL]), ("off", [GOOD_CALL, CLOCK_CALL])])
def test_the_most_calls_hold_in_a_masked_turn_even_where_the_mask_cannot_count(monkeypatch, read, level, calls):
    monkeypatch.setenv("HERMES_XML_MAX_CALLS", "1")
    cls = parser_class()
    request = adjusted(cls, vllm_xargs={"hermes_xml_constrain": level})
    assert read(cls, request, f"{THOUGHT}```\nls\n```\n{GOOD}\n{call('clock')}")[2] == calls


@each_way
def test_a_request_that_was_rendered_elsewhere_is_still_read(read):
    assert read(parser_class(), chat_request(), GOOD, CLOSED_PROMPT) == ("", "", [GOOD_CALL])


@pytest.mark.parametrize(
    "fields", [{"tools": None}, {"tool_choice": "none"}, {"vllm_xargs": {"hermes_xml_constrain": "off"}}]
)
def test_no_grammar(fields):
    assert adjusted(parser_class(), **fields).structured_outputs is None


@pytest.mark.parametrize(
    ("fields", "good", "bad"),
    [
        ({"structured_outputs": {"choice": ["réel"]}}, "réel", "r\u0e9el"),
        ({"response_format": {"type": "json_object"}}, '{"a": [1]}', "[1]"),
        ({"structured_outputs": {"regex": "[0-9]+"}}, "12", "twelve"),
        ({"structured_outputs": {"choice": ["ebb", "flood"]}}, "ebb", "slack"),
        ({"structured_outputs": {"grammar": 'root ::= "ebb"'}}, "ebb", "flood"),
        ({"structured_outputs": {"grammar": 'start: "ebb"'}}, "ebb", "flood"),
        (
            {"response_format": {"type": "structural_tag", "format": {"type": "const_string", "value": "ebb"}}},
            "ebb",
            "flood",
        ),
    ],
)
def test_each_kind_of_answer_format_is_merged(fields, good, bad):
    request = adjusted(parser_class(), CLOSED_PROMPT, **fields)
    assert request.response_format is None
    assert [accepts(request, text) for text in (good, GOOD, bad, WRONG)] == [True, True, False, False]


@pytest.mark.parametrize(("setting", "passes"), [("1", True), ("0", False)])
def test_the_grammars_budget_can_be_turned_off(monkeypatch, setting, passes):
    monkeypatch.setenv("HERMES_XML_COST_LIMIT", setting)
    tools = [costly_tool()]
    key = next(iter(tools[0]["function"]["parameters"]["properties"]))
    request = adjusted(parser_class(), CLOSED_PROMPT, tools=tools, vllm_xargs={"hermes_xml_constrain": "types"})
    assert accepts(request, call("costly", **{key: "x"})) == passes


def test_an_answer_format_that_cannot_be_enforced_is_named():
    with pytest.raises(ValueError, match="response format cannot be enforced"):
        adjusted(parser_class(), structured_outputs={"regex": "("})


@pytest.mark.parametrize("reasoning", ["hermes_xml", "glm45"])
def test_the_strictest_tool_level_of_vllm_means_schema(reasoning):
    past_bound = call("tide", port="Ely", days=30)
    assert accepts(adjusted(parser_class(reasoning=reasoning), CLOSED_PROMPT), past_bound)
    strict = parser_class(reasoning=reasoning, tool_strict_level="parameter")
    assert not accepts(adjusted(strict, CLOSED_PROMPT), past_bound)


@pytest.mark.parametrize(("prompt", "text", "count"), [(OPEN_PROMPT, "Hm.</think>No", 3), (CLOSED_PROMPT, "No", 0)])
def test_reasoning_tokens_are_counted(prompt, text, count):
    cls = parser_class()
    parser = cls(tokenizer(), None)
    parser.parse(text, adjusted(cls, prompt))
    assert parser.count_reasoning_tokens(encode(text)) == count


@each_way
def test_our_reasoning_parser_beside_another_tool_parser_acts_like_qwen3(read):
    ours, stock = (parser_class("qwen3_coder", reasoning) for reasoning in ("hermes_xml", "qwen3"))
    expected = read(stock, chat_request(), THOUGHT + GOOD)
    assert read(ours, chat_request(), THOUGHT + GOOD) == expected == ("Hm.", "", [GOOD_CALL])
    assert ours.__mro__[1:] == stock.__mro__[1:]


@each_way
def test_beside_a_reasoning_parser_with_other_tags_vllm_does_the_splitting(read):
    cls = parser_class(reasoning="glm45")
    request = adjusted(cls)
    assert accepts(request, GOOD) and not accepts(request, WRONG)
    assert read(cls, request, THOUGHT + GOOD) == ("Hm.", "", [GOOD_CALL])


@each_way
@pytest.mark.parametrize("reasoning", ["hermes_xml", "glm45"])
def test_a_call_that_lacks_its_end_is_delivered_only_if_the_model_ended_the_turn(read, reasoning):
    cls = parser_class(reasoning=reasoning)
    request = adjusted(cls)
    text = THOUGHT + GOOD.replace("</parameter>\n</function>\n</tool_call>", "</function>")
    assert read(cls, request, text)[2] == [GOOD_CALL]
    assert [name for name, _ in read(cls, request, text, ended=False)[2]] == [REFUSED_NAME]


def test_the_tool_parser_works_alone():
    parser_class()
    request = chat_request()
    parser = ToolParserManager.get_tool_parser("hermes_xml")(tokenizer(), request.tools)
    (whole,) = parser.extract_tool_calls(GOOD, request).tool_calls
    assert (whole.function.name, json.loads(whole.function.arguments)) == GOOD_CALL
    deltas = [parser.extract_tool_calls_streaming("", "", letter, [], [], [], request) for letter in GOOD + " <"]
    assert joined(filter(None, [*deltas, parser.finish_streaming()]))[2] == [GOOD_CALL]
