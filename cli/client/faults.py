"""What is wrong with one reply, as an agent would meet it."""

from dataclasses import dataclass
from typing import Literal

from hermes_xml.cli.chat_shapes import named_tool
from hermes_xml.cli.client.completion import Completion, ReceivedCall, arguments_of
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.markup import find_call_markup
from hermes_xml.cli.terminal import one_line
from hermes_xml.grammar import ToolError, Toolset, read_tools
from hermes_xml.parsing.checking import check

FaultKind = Literal[
    "broken",
    "refused",
    "server_error",
    "cut",
    "not_json",
    "undeclared",
    "misshapen",
    "misfit",
    "markup",
    "no_call",
    "prose",
    "other_values",
]

_GATEWAY_STATUSES = (408, 413, 502, 503, 504, 524)
CEILING_KEYS = ("max_completion_tokens", "max_tokens")


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    detail: str
    tool: str | None = None


def find_fault(request: Json, reply: Completion) -> Fault | None:
    """The reply's first fault. `prose` is the mildest: a sound answer that makes no call, where none was required."""
    if fault := exchange_fault(reply):
        return fault
    toolset = usable_toolset(request.get("tools", []))
    markup = find_call_markup(reply.content, toolset)
    calls = list(reply.calls.values())
    fault = next(filter(None, (_call_fault(call, toolset) for call in calls)), None)
    # vLLM before 0.35 reports `tool_calls` for a turn that was cut after a call began.
    ceiling = ceiling_of(request)
    if reply.finish_reason == "length" or (ceiling and reply.completion_tokens == ceiling):
        tool = calls[-1].name if calls else markup.tool if markup else None
        return Fault("cut", "the reply was cut at the token ceiling", tool)
    if fault:
        return fault
    if markup:
        return Fault("markup", f"call markup arrived as text: {one_line(markup.excerpt, 60)}", markup.tool)
    if calls:
        return None
    if not reply.content.strip():
        return Fault("no_call", "the reply has no call and no text")
    choice = request.get("tool_choice")
    kind: FaultKind = "no_call" if choice == "required" or named_tool(choice) else "prose"
    return Fault(kind, f"the reply makes no call: {one_line(reply.content.strip(), 60)}")


def exchange_fault(reply: Completion) -> Fault | None:
    if reply.broken:
        return Fault("broken", reply.broken)
    if not reply.error and reply.status == 200:
        return None
    kind: FaultKind = "refused" if 400 <= reply.status < 500 else "server_error"
    label = "an error inside the reply" if reply.status == 200 else f"HTTP {reply.status}"
    return Fault("broken" if reply.status in _GATEWAY_STATUSES else kind, f"{label}: {one_line(reply.error, 300)}")


def ceiling_of(request: Json) -> int | None:
    return next((request[key] for key in CEILING_KEYS if isinstance(request.get(key), int)), None)


def _call_fault(call: ReceivedCall, toolset: Toolset | None) -> Fault | None:
    name, arguments = one_line(call.name, 60), arguments_of(call)
    if arguments is None:
        return Fault(
            "not_json", f"the arguments of {name} are no JSON object: {one_line(call.arguments, 60)}", call.name
        )
    if toolset is None or any(skipped.name == call.name for skipped in toolset.skipped):
        return None  # Another parser has taken a tool that ours cannot read.
    if call.name not in toolset.signatures:
        return Fault("undeclared", f"{name} is not one of the tools", call.name)
    for misfit in check(toolset.signatures[call.name], arguments):
        if misfit.code != "unchecked_call":
            where = f"{call.name}.{misfit.key}" if misfit.key else call.name
            kind: FaultKind = "misfit" if misfit.code == "invalid_value" else "misshapen"
            return Fault(kind, one_line(f"{where} does not fit its schema; expected {misfit.expected}"), call.name)
    return None


def usable_toolset(tools: list[Json]) -> Toolset | None:
    try:
        return read_tools(tools)
    except ToolError:
        return None
