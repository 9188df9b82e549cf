"""The soak's mix of requests. Each carries a tag of its own, which only its own reply may hold."""

import contextlib
import functools
import json
import random
import threading
import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from benchmarks.scripted import MODEL, script
from hermes_xml.cli.client.completion import Completion, arguments_of
from hermes_xml.cli.client.faults import exchange_fault
from hermes_xml.cli.client.server import Server, events
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.json_types import Json, chat_tool
from hermes_xml.cli.samples import generate_code, generate_tools
from hermes_xml.grammar import render_call
from hermes_xml.grammar.format.turn import DEFAULT_LEVEL
from hermes_xml.protocol.refused_call import REFUSED_NAME

# Of every 200 requests.
MIX = {
    "masked": 56,
    "unmasked": 30,
    "wrong type": 20,
    "reasoning": 20,
    "parallel": 14,
    "new toolset": 6,
    "no tools": 10,
    "cut": 15,
    "hang-up": 15,
    "invalid": 12,
    "oversized": 2,
}

_EVENTS_UNTIL_STEADY = 20
_KNOWN_TOOLSETS = [generate_tools(count, seed=count) for count in (0, 2, 8)]
_ECHO = chat_tool(
    {"name": "echo"},
    {
        "type": "object",
        "properties": {"tag": {"type": "string"}, "number": {"type": "integer"}},
        "required": ["tag", "number"],
    },
)
_INVALID_SCHEMAS: list[Any] = [
    {"type": "object", "properties": {"x": {"type": "nonsense"}}},
    {"type": "object", "properties": {"x": {"$ref": "#/nowhere"}}},
    {"type": "object", "properties": {"x": {"type": "string", "pattern": "(["}}},
    {"type": "object", "properties": {"x": {"type": "integer", "minimum": 9, "maximum": 1}}, "required": ["x"]},
    {"type": "object", "properties": ["x"], "required": "x"},
    {"$ref": "#"},
    "not a schema",
]


class SoakServer(Server):
    def hang_up(self, body: Json, after_events: int) -> int:
        with self._exchange("/v1/chat/completions", {**body, "stream": True}) as response:
            list(islice(events(response), after_events))
            return response.status_code

    @contextlib.contextmanager
    def listening(self, body: Json, arrivals: list[float]) -> Iterator[None]:
        """Keep a stream flowing during the block, and note when each of its events arrives."""
        done = threading.Event()
        with self._exchange("/v1/chat/completions", {**body, "stream": True}) as response:
            stream = events(response)
            if not all(next(stream, None) for _ in range(_EVENTS_UNTIL_STEADY)):
                raise CommandError(f"a long stream did not start (HTTP {response.status_code})")

            def listen() -> None:
                while not done.is_set() and next(stream, None):
                    arrivals.append(time.monotonic())

            listener = threading.Thread(target=listen, daemon=True)
            listener.start()
            try:
                yield
            finally:
                done.set()
                listener.join()


def chat_body(text: str, tools: list[Json], level: str = DEFAULT_LEVEL, **settings: Any) -> Json:
    return {
        "model": MODEL,
        "messages": [{"role": "user", "content": text}],
        "max_tokens": 2000,
        "chat_template_kwargs": {"enable_thinking": False},
        "vllm_xargs": {"hermes_xml_constrain": level},
        **({"tools": tools} if tools else {}),
        **settings,
    }


def send(server: SoakServer, kind: str, number: int) -> str | None:
    """Send request `number`, and say what was wrong with its reply, if anything."""
    chance, tag = random.Random(number), f"tag-{number}"
    calls = [{"tag": tag, "number": number + extra} for extra in range(3 if kind == "parallel" else 1)]
    texts = ["\n".join(render_call("echo", arguments) for arguments in calls)]
    others, level = (
        chance.choice(_KNOWN_TOOLSETS),
        chance.choice(["types", "schema"] if kind == "wrong type" else ["form", "types", "schema"]),
    )
    settings: Json = {"stream": chance.random() < 0.5}
    match kind:
        case "unmasked":
            level = "off"
        case "wrong type":
            texts.insert(0, render_call("echo", {"tag": tag, "number": "many"}))
        case "reasoning":
            texts = [f"I should echo{' it' * chance.randrange(4)}.\n</think>\n\n{texts[0]}"]
            settings["chat_template_kwargs"] = {"enable_thinking": True}
        case "new toolset":
            others = generate_tools(5, seed=tag)
        case "no tools":
            texts, calls = [tag], []
        case "cut" | "hang-up":
            texts, calls = [render_call("echo", {"tag": generate_code(2000), "number": number})], []
            settings |= {"max_tokens": chance.randrange(2, 40)} if kind == "cut" else {}
        case "invalid":
            others = [chat_tool({"name": "broken"}, chance.choice(_INVALID_SCHEMAS))]
        case "oversized":
            others = chance.choice(_oversized_toolsets())
    body = chat_body(script(*texts), [] if kind == "no tools" else [*others, _ECHO], level, **settings)
    if kind == "hang-up":
        status = server.hang_up(body, after_events=chance.randrange(6))
        return None if status == 200 else f"HTTP {status}"
    return _judge(kind, server.chat(body), tag, calls)


def _judge(kind: str, reply: Completion, tag: str, calls: list[Json]) -> str | None:
    if kind in ("invalid", "oversized") and reply.status == 400:
        return None
    if fault := exchange_fault(reply):
        return fault.detail
    received = [arguments_of(call) for call in reply.calls.values()]
    if kind == "cut":
        if any(call.name != REFUSED_NAME for call in reply.calls.values()):
            return f"a cut call was not refused: {received}"
        return None if reply.finish_reason == "length" else f"a cut turn ended with {reply.finish_reason}"
    if received != calls or reply.content.strip() != (tag if kind == "no tools" else ""):
        return f"expected {json.dumps(calls)}, got {json.dumps(received)} and the text {reply.content!r}"
    return None


@functools.cache
def _oversized_toolsets() -> list[list[Json]]:
    deep: Json = {"type": "string"}
    for _ in range(90):
        deep = {"type": "object", "properties": {"inner": deep}}
    schemas: list[Json] = [
        deep,
        {"type": "object", "properties": {"x": {"enum": [f"v{n}" for n in range(20_000)]}}},
        {"type": "object", "properties": {f"k{n}": {"type": "integer"} for n in range(3_000)}},
        {"type": "object", "properties": {"x": {"type": "string", "pattern": "^(a{1000}){1000}$", "maxLength": 10**9}}},
    ]
    return [[chat_tool({"name": "large"}, schema)] for schema in schemas]
