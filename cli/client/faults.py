"""What is wrong with one reply, as an agent would meet it."""

from dataclasses import asdict, dataclass
from typing import Literal, get_args

from hermes_xml.cli.client.apis import CHAT, Api
from hermes_xml.cli.client.completion import Completion, ReceivedCall, arguments_of
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.loops import ends_in_loop
from hermes_xml.cli.markup import find_call_markup
from hermes_xml.cli.terminal import one_line
from hermes_xml.grammar import ToolError, Toolset, read_tools
from hermes_xml.grammar.schema.checking import check
from hermes_xml.parsing.causes import STEERED_CALL
from hermes_xml.protocol.refused_call import read_returned
from hermes_xml.protocol.routes import RequestError
from hermes_xml.protocol.tools import ToolChoice
from hermes_xml.protocol.view import view_request

ReportedOnly = Literal[
    "reasoning_loop", "reasoning_limit", "answer_loop", "value_loop", "call_cycle", "repeated_turn", "unwritable_tool"
]
"""The problems that a turn's text does not show: only the server, with the tokens and the history, finds them."""
REPORTED_ONLY: tuple[ReportedOnly, ...] = get_args(ReportedOnly)
ENDED_LOOPS: tuple[ReportedOnly, ...] = ("answer_loop", "value_loop", "call_cycle")
"""The mask ended the turn for these, so whatever else is wrong with it follows from them."""

FaultKind = Literal[
    "broken",
    "refused",
    "server_error",
    "cut",
    "loop",
    "not_json",
    "undeclared",
    "misshapen",
    "misfit",
    "steered",
    "markup",
    "no_call",
    "prose",
    "other_values",
    ReportedOnly,
]

_GATEWAY_STATUSES = (408, 413, 502, 503, 504, 524)


@dataclass(frozen=True)
class ReplyFault:
    kind: FaultKind
    detail: str
    tool: str | None = None


def find_fault(request: Json, reply: Completion, api: Api = CHAT) -> ReplyFault | None:
    """The reply's first fault. `prose` is the mildest: a sound answer that makes no call, where none was required."""
    if fault := exchange_fault(reply):
        return fault
    tool_choice = tool_choice_in(request, api)
    toolset = usable_toolset(tool_choice.tools)
    markup = find_call_markup(reply.content, toolset)
    refusals = [read_returned({"function": asdict(call)}) for call in reply.calls.values()]
    sent = zip(reply.calls.values(), refusals, strict=True)
    calls = [ReceivedCall(**refusal.function) if refusal else call for call, refusal in sent]
    if _was_cut(reply, api.ceiling_of(request)):
        if any(map(ends_in_loop, (reply.reasoning, reply.content, *(call.arguments for call in calls)))):
            return ReplyFault("loop", "the reply repeats itself up to the token ceiling")
        tool_in_text = markup.tool if markup else None
        return ReplyFault("cut", "the reply was cut at the token ceiling", calls[-1].name if calls else tool_in_text)
    for call in calls:
        if fault := _call_fault(call, toolset):
            return fault
    if refusal := next(filter(None, refusals), None):
        return override_fault(reply) or ReplyFault("markup", one_line(refusal.notice), refusal.function["name"])
    if markup:
        return ReplyFault("markup", f"call markup arrived as text: {one_line(markup.excerpt, 60)}", markup.tool)
    return None if calls else _lack_of_a_call(reply.content.strip(), tool_choice)


def exchange_fault(reply: Completion) -> ReplyFault | None:
    if reply.broken:
        return ReplyFault("broken", reply.broken)
    error = one_line(reply.error, 300)
    if reply.status == 200:
        return ReplyFault("server_error", f"an error inside the reply: {error}") if error else None
    detail = f"HTTP {reply.status}: {error}"
    if reply.status in _GATEWAY_STATUSES:
        return ReplyFault("broken", detail)
    return ReplyFault("refused" if 400 <= reply.status < 500 else "server_error", detail)


def override_fault(reply: Completion) -> ReplyFault | None:
    """A call that is valid because the mask overrode the model. Only the server can tell, in its problems field."""
    for problem in reply.problems:
        if problem.get("code") in STEERED_CALL:
            where = ".".join(filter(None, (problem.get("tool"), problem.get("key")))) or "a tool's name"
            return ReplyFault("steered", one_line(f"the mask overrode the model at {where}"), problem.get("tool"))
    return None


def reported_fault(reply: Completion) -> ReplyFault | None:
    codes = [problem.get("code") for problem in reply.problems]
    reported = (code for code in (*ENDED_LOOPS, *REPORTED_ONLY) if code in codes)
    return next((ReplyFault(code, f"the server reported {code}") for code in reported), None)


def tool_choice_in(request: Json, api: Api) -> ToolChoice:
    """Nothing, for a request that our server would refuse. Another server may take it."""
    try:
        return view_request(request, api.path).tool_choice
    except RequestError:
        return ToolChoice([])


def usable_toolset(tools: list[Json]) -> Toolset | None:
    try:
        return read_tools(tools)
    except ToolError:
        return None


def _was_cut(reply: Completion, ceiling: int | None) -> bool:
    """vLLM before 0.35 reports `tool_calls` for a turn that was cut after a call began."""
    return reply.finish_reason == "length" or (ceiling is not None and reply.completion_tokens == ceiling)


def _lack_of_a_call(text: str, tool_choice: ToolChoice) -> ReplyFault:
    if not text:
        return ReplyFault("no_call", "the reply has no call and no text")
    kind: FaultKind = "no_call" if tool_choice.required or tool_choice.named else "prose"
    return ReplyFault(kind, f"the reply makes no call: {one_line(text, 60)}")


def _call_fault(call: ReceivedCall, toolset: Toolset | None) -> ReplyFault | None:
    name, arguments = one_line(call.name, 60), arguments_of(call)
    if arguments is None:
        detail = f"the arguments of {name} are no JSON object: {one_line(call.arguments, 60)}"
        return ReplyFault("not_json", detail, call.name)
    if toolset is None or any(skipped.name == call.name for skipped in toolset.skipped):
        return None  # Another parser has taken a tool that ours cannot read.
    if call.name not in toolset.signatures:
        return ReplyFault("undeclared", f"{name} is not one of the tools", call.name)
    for misfit in check(toolset.signatures[call.name], arguments):
        if misfit.code != "unchecked_call":
            where = f"{call.name}.{misfit.key}" if misfit.key else call.name
            kind: FaultKind = "misfit" if misfit.code == "invalid_value" else "misshapen"
            detail = one_line(f"{where} does not fit its schema; expected {misfit.expected}")
            return ReplyFault(kind, detail, call.name)
    return None
