"""Under load, vLLM merges many steps into one output. The relay must keep what is in it apart and in order."""

import asyncio

from vllm.outputs import CompletionOutput, RequestOutput

from hermes_xml.server.api.context import context_of
from hermes_xml.server.api.relay import relay
from tests.samples import GOOD, THOUGHT, call
from tests.server.parsers import adjusted, encode, parser_class


def relayed(*results):
    context = context_of(adjusted(parser_class(), stream=True))

    async def engine():
        for outputs in results:
            pieces = [
                CompletionOutput(i, text, encode(text), None, None, finish_reason=end) for i, text, end in outputs
            ]
            yield RequestOutput("id", None, [], None, pieces, finished=False)

    async def collect():
        return [(part.outputs[0], part.outputs[0].text.delta) async for part in relay(context, engine())]

    return asyncio.run(collect())


def kind(delta):
    return [f"call {each.index}" for each in delta.tool_calls] + sorted(delta.model_fields_set - {"tool_calls"})


def test_one_output_becomes_a_delta_for_each_thing_in_it():
    text = f"{THOUGHT}A.\n{GOOD}\nB.\n{call('clock')}\nC."
    parts = relayed([(0, text, "stop")])
    kinds = [kind(delta) for _, delta in parts]
    assert kinds == [["reasoning"], ["content"], ["call 0"], ["content"], ["call 1"], ["content"]]
    assert [output.finish_reason for output, _ in parts] == [None] * 5 + ["stop"]
    assert [token for output, _ in parts for token in output.token_ids] == encode(text)


def test_choices_in_one_result_do_not_mix():
    parts = relayed([(0, "</think>A", None), (1, "B", None)], [(1, "b", "length"), (0, "a", "stop")])
    texts = {0: "", 1: ""}
    for output, delta in parts:
        texts[output.index] += (delta and (delta.reasoning if output.index else delta.content)) or ""
    assert texts == {0: "Aa", 1: "Bb"}
