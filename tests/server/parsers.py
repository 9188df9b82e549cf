"""vLLM's own parser classes and requests, with no server."""

import json
from functools import cache

from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast
from vllm.parser import ParserManager
from vllm.plugins import load_general_plugins

from benchmarks.scripted import load_tokenizer
from hermes_xml.server.symbols import api_class
from tests.samples import TOOLS

OPEN_PROMPT = "<|im_start|>assistant\n<think>\n"
CLOSED_PROMPT = OPEN_PROMPT + "\n</think>\n\n"


@cache
def tokenizer(tags="plain"):
    """The format's tags are `plain` tokens as in Qwen, `special` ones, or `spelled` byte by byte."""
    spec = json.loads(load_tokenizer("small").to_str())
    if tags == "special":
        spec["added_tokens"] = [token | {"special": True} for token in spec["added_tokens"]]
    if tags == "spelled":
        spec["added_tokens"] = [token for token in spec["added_tokens"] if token["special"]]
    return PreTrainedTokenizerFast(tokenizer_object=Tokenizer.from_str(json.dumps(spec)), eos_token="<|im_end|>")


def encode(text, tags="plain"):
    return tokenizer(tags).encode(text, add_special_tokens=False)


def parser_class(tool="hermes_xml", reasoning="hermes_xml", **more):
    load_general_plugins()
    return ParserManager.get_parser(
        tool_parser_name=tool, reasoning_parser_name=reasoning, enable_auto_tools=True, **more
    )


def chat_request(**fields):
    base = {"model": "m", "messages": [{"role": "user", "content": "Hello."}], "tools": TOOLS}
    return api_class("ChatCompletionRequest")(**{k: v for k, v in (base | fields).items() if v is not None})


def adjusted(cls, prompt=OPEN_PROMPT, tags="plain", **fields):
    request = chat_request(**fields)
    parser = cls(tokenizer(tags), request.tools)
    parser.set_prompt_token_ids(encode(prompt, tags))
    return parser.adjust_request(request)


def read_whole(cls, request, text, prompt=OPEN_PROMPT, tags="plain", ended=True):
    parser = cls(tokenizer(tags), request.tools)
    parser.set_prompt_token_ids(encode(prompt, tags))
    ids = encode(text + "<|im_end|>" * ended, tags)
    reasoning, content, calls = parser.parse(text, request, enable_auto_tools=True, model_output_token_ids=ids)
    return (reasoning or "").strip(), (content or "").strip(), [(c.name, json.loads(c.arguments)) for c in calls or []]


def read_streamed(cls, request, text, prompt=OPEN_PROMPT, tags="plain", ended=True, step=1):
    parser, ids = cls(tokenizer(tags), request.tools), encode(text + "<|im_end|>" * ended, tags)
    deltas = []
    for start in range(0, len(ids), step):
        piece = ids[start : start + step]
        piece_text = tokenizer(tags).decode(piece).removesuffix("<|im_end|>")
        finished = start + step >= len(ids)
        deltas.append(parser.parse_delta(piece_text, piece, request, encode(prompt, tags), finished=finished))
    return joined(filter(None, deltas))


def joined(deltas):
    reasoning, content, calls = "", "", {}
    for delta in deltas:
        reasoning, content = reasoning + (delta.reasoning or ""), content + (delta.content or "")
        for piece in delta.tool_calls:
            calls.setdefault(piece.index, [piece.function.name, ""])[1] += piece.function.arguments or ""
    return reasoning.strip(), content.strip(), [(name, json.loads(arguments)) for name, arguments in calls.values()]
