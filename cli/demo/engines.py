"""The two ways in which the demo runs a model: on a real vLLM, or on plain transformers where vLLM is missing."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace

from hermes_xml.cli.client.completion import Completion, ReceivedCall
from hermes_xml.cli.client.faults import exchange_fault
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.launch import CHAT_TEMPLATE, THREE_DRAFTS, local_server
from hermes_xml.cli.samples import MAX_TOKENS, TOOLS, conversation
from hermes_xml.grammar import Level, Turn, read_tools
from hermes_xml.grammar.format.tags import CALL
from hermes_xml.grammar.format.turn import DEFAULT_LEVEL
from hermes_xml.parsing import parse
from hermes_xml.protocol.refused_call import as_sent

_SERVED_NAME = "demo"
_REQUEST_SECONDS = 300
_END_OF_TURN = "<|im_end|>"


@dataclass(frozen=True)
class DemoAttempt:
    """One request at one level."""

    text: str
    """What the model wrote."""
    reply: Completion
    """What the client got."""
    seconds: float


@dataclass(frozen=True)
class Question:
    prompt: str
    drifted: bool
    """The history has garbled tags."""
    level: Level = DEFAULT_LEVEL
    strict: bool = False

    @property
    def tools(self) -> list[Json]:
        return [{**tool, "function": {**tool["function"], "strict": True}} for tool in TOOLS] if self.strict else TOOLS


Ask = Callable[[Question], DemoAttempt]


@contextlib.contextmanager
def on_vllm(folder: str) -> Iterator[Ask]:
    flags = ("--served-model-name", _SERVED_NAME, "--chat-template", str(CHAT_TEMPLATE), *THREE_DRAFTS)
    environment = {"HERMES_XML_LOG_VALUES": "1"}  # Only then does a reply name the token that the model wanted.
    with local_server(folder, *flags, env=environment) as running:
        server = Server(running.url, _REQUEST_SECONDS)

        def ask(question: Question) -> DemoAttempt:
            body = {
                "model": _SERVED_NAME,
                "messages": conversation(question.prompt, drifted=question.drifted),
                "tools": question.tools,
                "max_tokens": MAX_TOKENS,
                "temperature": 0,
                "vllm_xargs": {"hermes_xml_constrain": question.level},
                "chat_template_kwargs": {"enable_thinking": False},
                "return_token_ids": True,
            }
            started = time.perf_counter()
            reply = server.chat(body)
            seconds = time.perf_counter() - started
            if fault := exchange_fault(reply):
                raise CommandError(f"the demo's server failed: {fault.detail} (log: {running.log_path})")
            return DemoAttempt(server.text_of(_SERVED_NAME, reply.token_ids) or "", reply, seconds)

        yield ask


def as_stock_reads_it(unmasked: DemoAttempt, folder: str) -> DemoAttempt:
    """The same text, through vLLM's own `qwen3_coder` parser."""
    from transformers import AutoTokenizer
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
    from vllm.tool_parsers import ToolParserManager

    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens([CALL.open, CALL.close])  # Older versions of the parser ask for them.
    request = ChatCompletionRequest(model=folder, messages=[], tools=TOOLS)
    parser = ToolParserManager.get_tool_parser("qwen3_coder")(tokenizer, request.tools)
    read = parser.extract_tool_calls(unmasked.text.removesuffix(_END_OF_TURN), request)
    calls = [ReceivedCall(call.function.name, call.function.arguments) for call in read.tool_calls]
    reply = replace(unmasked.reply, content=read.content or "", calls=dict(enumerate(calls)), problems=[])
    return replace(unmasked, reply=reply)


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

    def ask(question: Question) -> DemoAttempt:
        messages, toolset = conversation(question.prompt, dict, question.drifted), read_tools(question.tools)
        rendered = tokenizer.apply_chat_template(
            messages, tools=question.tools, add_generation_prompt=True, enable_thinking=False, tokenize=False
        )
        inputs = tokenizer(rendered, return_tensors="pt", add_special_tokens=False)
        started = time.perf_counter()
        processor = ToolCallLogitsProcessor(tokenizer, toolset, Turn(level=question.level))
        output = model.generate(**inputs, logits_processor=[processor], do_sample=False, max_new_tokens=MAX_TOKENS)
        seconds = time.perf_counter() - started
        tokens = output[0, inputs["input_ids"].shape[1] :].tolist()
        cut = tokens[-1] != tokenizer.eos_token_id
        text = tokenizer.decode(tokens if cut else tokens[:-1])
        parsed = parse(text, toolset, cut=cut, overrides=processor.overrides(output[0]))
        calls = {call.index: ReceivedCall(call.name, call.arguments) for call in parsed.calls}
        for refused in parsed.refused:
            sent = as_sent(refused, toolset.signatures.get(refused.name))
            calls[refused.index] = ReceivedCall(sent.name, sent.arguments)
        reply = Completion(
            status=200,
            content=parsed.content,
            calls=calls,
            finish_reason="length" if cut else "stop",
            completion_tokens=len(tokens),
            problems=[asdict(problem) for problem in parsed.problems],
        )
        return DemoAttempt(tokenizer.decode(tokens), reply, seconds)

    yield ask
