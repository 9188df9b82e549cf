"""The benchmarks' grammars are the ones that vLLM's chat route gets from the plugin."""

import pytest
from transformers import PreTrainedTokenizerFast

from benchmarks.chat_route import ChatRoute
from benchmarks.scripted import load_tokenizer
from benchmarks.served_grammar import served_mask, served_turn
from hermes_xml.grammar import read_tools
from tests.samples import TIDE


@pytest.mark.parametrize("level", [None, "types"])
@pytest.mark.parametrize(("required", "parallel"), [(False, True), (False, False), (True, True)])
def test_a_benchmark_has_the_servers_grammar(level, required, parallel):
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=load_tokenizer("small"), eos_token="<|im_end|>")
    route = ChatRoute(tokenizer, stock=False, level=level or "off", thinking=True)
    request = route.request([TIDE], "required" if required else "auto")
    request.parallel_tool_calls = parallel
    if level is None:
        request.vllm_xargs = None  # the server's own default
    turn = served_turn(*filter(None, [level]), reasoning="open", required=required, parallel=parallel)
    assert route.adjust(request).structured_outputs.grammar == served_mask(read_tools([TIDE]), turn).ebnf
