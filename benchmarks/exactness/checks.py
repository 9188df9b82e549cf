"""The three checks. Each gives, for every case, its verdict and the text to show if that is not `right`."""

import json
import random
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import xgrammar
from jsonschema import Draft202012Validator
from transformers import PreTrainedTokenizerFast

from benchmarks.chat_route import ChatRoute, Message
from benchmarks.corpus import Case
from benchmarks.exactness.walks import Walker
from benchmarks.scripted import load_tokenizer
from hermes_xml.cli.json_types import Json
from hermes_xml.grammar import render_call
from hermes_xml.grammar.format.tags import THINK

OUTPUTS = Path(__file__).resolve().parents[2] / "tests" / "parsing" / "outputs.jsonl"

_WORST_FIRST = ("silently wrong", "lost", "prose damaged", "right")
_STREAM_STEPS = (1, 13)
_WALKED_TOOLSETS, _WALKS_FOR_EACH = 250, 4


class Result(NamedTuple):
    verdict: str
    case: str
    text: str


def unmasked_outputs(stock: bool) -> Iterator[Result]:
    """The worst reading of each output: whole and streamed, with a reasoning parser and without."""
    plain, thinking = (ChatRoute(_bytes(), stock=stock, level="off", thinking=each) for each in (False, True))
    for case in map(json.loads, OUTPUTS.read_text(encoding="utf-8").splitlines()):
        runs = [(plain, case["text"]), (thinking, f"Let me think.\n{THINK.close}\n\n{case['text']}")]
        if case.get("starts_in_reasoning"):
            runs = [(thinking, case["text"])]
        verdicts = [verdict for route, text in runs for verdict in _readings(route, case, text)]
        yield Result(min(verdicts, key=_WORST_FIRST.index), case["id"], case["text"])


def valid_calls(stock: bool, cases: list[Case], *, shuffled: bool = True) -> Iterator[Result]:
    """Each must pass the mask and parse back equal. Half have Qwen3.5's `True`, `False` and `None`."""
    route, chance = _masking_route(stock), random.Random(1)
    for case in cases:
        request, grammar = _prepare(route, case)
        for call in case.calls:
            items = list(call["arguments"].items())
            if shuffled:
                chance.shuffle(items)
            if chance.random() < 0.5:
                items = [(key, str(value) if isinstance(value, bool | None) else value) for key, value in items]
            text = render_call(call["name"], dict(items))
            if grammar is None:
                yield Result("with tools refused", case.name, text)
            elif not _passes(route, grammar, text):
                yield Result("blocked", case.name, text)
            else:
                kept = _same(_calls(route.read_whole(request, text)), [call])
                yield Result("right" if kept else "changed", case.name, text)


def invalid_calls(stock: bool, cases: list[Case]) -> Iterator[Result]:
    route = _masking_route(stock)
    for case in filter(lambda case: case.invalid_calls, cases):
        _, grammar = _prepare(route, case)
        for call in case.invalid_calls:
            text = render_call(call["name"], call["arguments"])
            if grammar is None:
                yield Result("with tools refused", case.name, text)
            else:
                yield Result("passed" if _passes(route, grammar, text) else "right", case.name, text)


def random_outputs(stock: bool, cases: list[Case]) -> Iterator[Result]:
    """Whatever the mask lets end must parse, whole and streamed alike, to calls that fit their schemas."""
    route, chance = _masking_route(stock), random.Random(2)
    walker = Walker(route, chance)
    for case in chance.sample(cases, min(len(cases), _WALKED_TOOLSETS)):
        request, grammar = _prepare(route, case, "required")
        for _ in range(_WALKS_FOR_EACH):
            if grammar is None:
                yield Result("with tools refused", case.name, "")
            elif (text := walker.walk(grammar)) is None:
                yield Result("unfinished", case.name, "")
            else:
                calls = _calls(route.read_whole(request, text))
                agreed = _same(calls, _calls(route.read_stream(request, text, 3)))
                valid = calls and agreed and all(_fits(case, call) for call in calls)
                yield Result("right" if valid else "invalid", case.name, text)


def _readings(route: ChatRoute, case: Json, text: str) -> Iterator[str]:
    def request() -> Any:
        return route.adjust(route.request(case["tools"]))

    whole = route.read_whole(request(), text, case["finish"])
    yield _verdict(case, _calls(whole), whole.content)
    for step in _STREAM_STEPS:
        streamed = route.read_stream(request(), text, step, case["finish"])
        calls = _calls(streamed)
        if len(calls) > len(case["calls"]) and calls[-1]["arguments"] is None:
            calls.pop()  # A stream cannot take a broken call back, and no client can run it.
        yield _verdict(case, calls, streamed.content)


def _verdict(case: Json, calls: list[Json], content: str) -> str:
    if _same(calls, case["calls"]):
        return "right" if case["content"] is None or content.strip() == case["content"].strip() else "prose damaged"
    runnable = (call for call in calls if call["arguments"] is not None)
    unasked = [call for call in runnable if not any(_same(call, expected) for expected in case["calls"])]
    return "silently wrong" if unasked else "lost"


@cache
def _masking_route(stock: bool) -> ChatRoute:
    return ChatRoute(_bytes(), stock=stock, level="schema")


@cache
def _prepare(route: ChatRoute, case: Case, tool_choice: str = "auto") -> tuple[Any, Any]:
    """The request and its grammar, or neither if a server would refuse the tools."""
    try:
        request = route.adjust(route.request(case.tools, tool_choice))
        return request, route.compile(request)
    except Exception:  # Each layer of vLLM and xgrammar has errors of its own.
        return None, None


def _passes(route: ChatRoute, grammar: Any, text: str) -> bool:
    matcher = xgrammar.GrammarMatcher(grammar)
    return all(map(matcher.accept_token, [*route.encode(text), route.tokenizer.eos_token_id]))


def _fits(case: Case, call: Json) -> bool:
    functions = (tool.get("function", tool) for tool in case.tools)
    schemas = (function.get("parameters") or {} for function in functions if function["name"] == call["name"])
    return call["arguments"] is not None and any(Draft202012Validator(s).is_valid(call["arguments"]) for s in schemas)


def _calls(message: Message) -> list[Json]:
    return [{"name": name, "arguments": _object(arguments)} for name, arguments in message.calls]


def _object(text: str) -> Json | None:
    try:
        value = json.loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _same(one: Any, other: Any) -> bool:
    """Equal as JSON, where `true` is not `1`."""
    if isinstance(one, dict):
        return isinstance(other, dict) and one.keys() == other.keys() and all(_same(one[k], other[k]) for k in one)
    if isinstance(one, list):
        return isinstance(other, list) and len(one) == len(other) and all(map(_same, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


@cache
def _bytes() -> Any:
    """With a token for each byte, a grammar compiles in milliseconds and allows the same texts."""
    return PreTrainedTokenizerFast(tokenizer_object=load_tokenizer("small"), eos_token="<|im_end|>")
