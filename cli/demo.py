"""`hermes-xml demo`: a small real model calls tools, with the mask off and on.

It runs on a real vLLM, or on plain transformers where vLLM is missing.
"""

import argparse
import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace

from rich.console import Console
from rich.table import Table
from rich.text import Text

from hermes_xml.cli.client.completion import Completion, ReceivedCall
from hermes_xml.cli.client.faults import count_refused, exchange_fault, find_fault
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.download import fetch_model
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.launch import CHAT_TEMPLATE, THREE_DRAFTS, has_vllm, local_server
from hermes_xml.cli.progress import progress
from hermes_xml.cli.samples import DRIFT_PROMPTS, MAX_TOKENS, OVERRIDE_PROMPT, TOOLS, conversation
from hermes_xml.cli.terminal import describe_wanted, print_json, printable
from hermes_xml.cli.upgrade_xgrammar import check_xgrammar
from hermes_xml.grammar import Level, Turn, read_tools
from hermes_xml.grammar.format.tags import CALL
from hermes_xml.grammar.format.turn import DEFAULT_LEVEL
from hermes_xml.parsing import parse
from hermes_xml.parsing.causes import STEERED_CALL
from hermes_xml.protocol.refused_call import REFUSED_NAME, as_sent

_SERVED_NAME = "demo"
_REQUEST_SECONDS = 300
_END_OF_TURN = "<|im_end|>"

_HEADINGS = {
    "stock": "Stock vLLM's parser",
    "mask_off": "Our parser, mask off",
    "types": "A mask on values (the level types)",
    "default": "Our default",
    "strict": "Our default, with strict tools",
}
_COUNTED = {"stock": "with stock vLLM's parser", "mask_off": "with ours alone", "default": "at our default"}
_ABOUT_DRIFT = "1. Drift. A model copies its history, and we have seeded this one with garbled tags.\n"
_ABOUT_MISFIT = "2. A value that does not fit. The history is clean, but the tools know no such room.\n"
_AFTER_OVERRIDE = (
    "A mask on values made a valid call that the model did not mean. The default masks only the markup, so it makes "
    "no such call: the client gets the model's own value to check, or, for a strict tool, a refusal."
)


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
def _on_vllm(folder: str) -> Iterator[Ask]:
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
def _on_transformers(folder: str) -> Iterator[Ask]:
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


def run(arguments: argparse.Namespace) -> int:
    check_xgrammar()
    engine, start = ("vLLM", _on_vllm) if has_vllm() else ("transformers", _on_transformers)
    if not has_vllm():
        print("vLLM is not installed, so plain transformers runs the same mask and parser.", file=sys.stderr)
    requests: list[Json] = []
    questions = [*(Question(prompt, drifted=True) for prompt in DRIFT_PROMPTS), Question(OVERRIDE_PROMPT, False)]
    with progress(3 + len(questions)) as steps:
        steps.begin(f"Fetching {arguments.model}")
        folder = fetch_model(arguments.model)
        steps.begin(f"Starting {engine} on the CPU, which can take a minute or two")
        with start(folder) as ask:
            steps.begin("Warming up")
            ask(Question(OVERRIDE_PROMPT, True))  # Else the first timed request alone would pay for the shared prompt.
            for question in questions:
                steps.begin(question.prompt)
                attempts = {"default": ask(question)}
                if question.drifted:
                    attempts["mask_off"] = ask(replace(question, level="off"))
                    if has_vllm():
                        attempts["stock"] = as_stock_reads_it(attempts["mask_off"], folder)
                else:
                    attempts["types"] = ask(replace(question, level="types"))
                    attempts["strict"] = ask(replace(question, strict=True))
                sides = {side: _outcome_of(attempt) for side, attempt in attempts.items()}
                requests.append({"prompt": question.prompt, "drifted_history": question.drifted, **sides})
    report = {"model": arguments.model, "engine": engine, "tools": TOOLS, "requests": requests}
    if arguments.json:
        print_json(report)
    else:
        print_report(report)
    return 0 if kept_its_promises(report) else 1


def _outcome_of(attempt: DemoAttempt) -> Json:
    """A call is `valid` if it fits its schema. With `overrides`, the mask made it so. A `refused` one cannot run."""
    reply = attempt.reply
    fault = find_fault({"tools": TOOLS}, reply)
    overrides = [problem for problem in reply.problems if problem["code"] in STEERED_CALL]
    return {
        "text": attempt.text,
        "calls": [{"name": call.name, "arguments": call.arguments} for call in reply.calls.values()],
        "valid": fault is None,
        "refused": count_refused(reply) > 0,
        "fault": fault.detail if fault else None,
        "overrides": [{key: problem.get(key) for key in ("code", "tool", "key", "wanted")} for problem in overrides],
        "tokens_per_second": round((reply.completion_tokens or 0) / attempt.seconds, 1),
    }


def kept_its_promises(report: Json) -> bool:
    """At the default each drifted call is valid, the mask changed no value, and a strict misfit is refused."""
    requests = report["requests"]
    own = [request[side] for request in requests for side in ("default", "strict") if side in request]
    return (
        all(request["default"]["valid"] for request in requests if request["drifted_history"])
        and not any(side["overrides"] for side in own)
        and not any(_may_run_misfit(request["strict"]) for request in requests if "strict" in request)
    )


def _may_run_misfit(side: Json) -> bool:
    return bool(side["calls"]) and not (side["valid"] or side["refused"])


def print_report(report: Json) -> None:
    drifted = [request for request in report["requests"] if request["drifted_history"]]
    clean = [request for request in report["requests"] if not request["drifted_history"]]
    console = Console()
    console.print(Text(f"{printable(report['model'])}, on {report['engine']}.\n"))
    console.print(Text(_ABOUT_DRIFT))
    _print_tables(console, drifted)
    shown = [mode for mode in _COUNTED if all(mode in request for request in drifted)]
    counts = ", ".join(f"{_unaided(drifted, mode)}/{len(drifted)} {_COUNTED[mode]}" for mode in shown)
    console.print(Text(f"Valid calls with the model's own values: {counts}.\n", "bold"))
    console.print(Text(_ABOUT_MISFIT))
    _print_tables(console, clean)
    if kept_its_promises(report) and any(request["types"]["overrides"] for request in clean):
        console.print(Text(_AFTER_OVERRIDE))


def _print_tables(console: Console, requests: list[Json]) -> None:
    for request in requests:
        sides = {heading: request[mode] for mode, heading in _HEADINGS.items() if mode in request}
        table = Table(title=Text(request["prompt"], "bold"), title_justify="left", show_lines=True, expand=True)
        for heading in sides:
            table.add_column(heading, ratio=1, overflow="fold")
        table.add_row(*(Text(printable(side["text"].strip())) for side in sides.values()))
        table.add_row(*map(_verdict, sides.values()))
        console.print(table)


def _unaided(requests: list[Json], mode: str) -> int:
    return len([request for request in requests if request[mode]["valid"] and not request[mode]["overrides"]])


def _verdict(side: Json) -> Text:
    calls = "".join(f"{call['name']}({call['arguments']})\n" for call in side["calls"])
    if side["refused"]:
        calls = f"{REFUSED_NAME}(…)\n"
        outcome = (printable(f"refused, so no client runs it: {side['fault']}"), "cyan")
    elif not side["valid"]:
        outcome = (printable(f"invalid: {side['fault']}"), "red")
    elif side["overrides"]:
        outcome = (printable("\n".join(map(_described, side["overrides"]))), "yellow")
    else:
        outcome = ("valid", "green")
    return Text.assemble(printable(calls), outcome, (f"\n{side['tokens_per_second']} tokens/s", "dim"))


def _described(override: Json) -> str:
    where = override["key"] or override["tool"] or "the name"
    return f"override at {where} ({override['code']}): the model wanted {describe_wanted(override['wanted'] or '')}"
