"""The two ways in which the demo runs a model: on a real vLLM, or on plain transformers where vLLM is missing."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from hermes_xml.cli.demo_requests import MAX_TOKENS, TOOLS, conversation
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.launch import CHAT_TEMPLATE, THREE_DRAFTS, local_server
from hermes_xml.cli.probing.client import Call, Reply
from hermes_xml.grammar import Level, Turn, read_tools
from hermes_xml.parsing import parse

_SERVED_NAME = "demo"
_REQUEST_SECONDS = 300


@dataclass(frozen=True)
class Answer:
    text: str
    """What the model wrote."""
    reply: Reply
    """What the client got."""
    seconds: float


Ask = Callable[[str, Level], Answer]


@contextlib.contextmanager
def on_vllm(folder: str) -> Iterator[Ask]:
    import openai

    flags = ("--served-model-name", _SERVED_NAME, "--chat-template", str(CHAT_TEMPLATE), *THREE_DRAFTS)
    with local_server(folder, *flags) as server, openai.DefaultHttpxClient(trust_env=False) as no_proxy:
        client = openai.OpenAI(
            base_url=f"{server.url}/v1", api_key="none", max_retries=0, timeout=_REQUEST_SECONDS, http_client=no_proxy
        )

        def ask(prompt: str, level: Level) -> Answer:
            request: dict[str, Any] = {"messages": conversation(prompt), "tools": TOOLS, "max_tokens": MAX_TOKENS}
            extras = {
                "vllm_xargs": {"hermes_xml_constrain": level},
                "chat_template_kwargs": {"enable_thinking": False},
                "return_token_ids": True,
            }
            started = time.perf_counter()
            completion = client.chat.completions.create(model=_SERVED_NAME, temperature=0, extra_body=extras, **request)
            seconds, body, reply = time.perf_counter() - started, completion.model_dump(), Reply(status=200)
            reply.add(body)
            tokens = {"tokens": body["choices"][0]["token_ids"]}
            written: Any = client.post(f"{server.url}/detokenize", body=tokens, cast_to=object)
            return Answer(written["prompt"], reply, seconds)

        try:
            yield ask
        except openai.APIError as error:
            raise CommandError(f"the demo's server failed: {error} (log: {server.log_path})") from error


@contextlib.contextmanager
def on_transformers(folder: str) -> Iterator[Ask]:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from hermes_xml.logits.processor import ToolCallLogitsProcessor

    try:
        tokenizer = AutoTokenizer.from_pretrained(folder)
        model = AutoModelForCausalLM.from_pretrained(folder).to(torch.float32)
    except (OSError, ValueError) as error:
        raise CommandError(f"cannot load the model: {error}") from error
    tokenizer.chat_template = CHAT_TEMPLATE.read_text(encoding="utf-8")
    toolset = read_tools(TOOLS)

    def ask(prompt: str, level: Level) -> Answer:
        rendered = tokenizer.apply_chat_template(
            conversation(prompt, dict), tools=TOOLS, add_generation_prompt=True, enable_thinking=False, tokenize=False
        )
        inputs = tokenizer(rendered, return_tensors="pt", add_special_tokens=False)
        started = time.perf_counter()
        processor = ToolCallLogitsProcessor(tokenizer, toolset, Turn(level=level))
        output = model.generate(**inputs, logits_processor=[processor], do_sample=False, max_new_tokens=MAX_TOKENS)
        seconds, tokens = time.perf_counter() - started, output[0, inputs["input_ids"].shape[1] :].tolist()
        cut = tokens[-1] != tokenizer.eos_token_id
        parsed = parse(tokenizer.decode(tokens if cut else tokens[:-1]), toolset, cut=cut)
        reply = Reply(
            status=200,
            content=parsed.content,
            calls={call.index: Call(call.name, call.arguments) for call in parsed.calls},
            finish_reason="length" if cut else "stop",
            completion_tokens=len(tokens),
        )
        return Answer(tokenizer.decode(tokens), reply, seconds)

    yield ask
