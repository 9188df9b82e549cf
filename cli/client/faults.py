"""What is wrong with one reply, as an agent would meet it."""

import re
from dataclasses import asdict, dataclass, replace
from typing import Literal, get_args
from zlib import crc32

from hermes_xml.cli.client.completion import CHAT, Api, Completion, ReceivedCall, arguments_of
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.terminal import one_line
from hermes_xml.grammar import ToolError, Toolset, read_tools
from hermes_xml.grammar.format.tags import CALL, FUNCTION, PARAMETER
from hermes_xml.grammar.schema.checking import check
from hermes_xml.logits.loops import LoopDetector
from hermes_xml.parsing import parse
from hermes_xml.parsing.causes import STEERED_CALL
from hermes_xml.parsing.turn.markdown import without_blocks
from hermes_xml.protocol.refused_call import REFUSED_NAME, read_returned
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

# Parts of calls that were torn off by a parser or a ceiling start a line; a mention in a sentence does not.
_TAGS = (CALL.open, f"{FUNCTION.stem}[= <]", f"{PARAMETER.stem}[= <]", CALL.close, FUNCTION.close, PARAMETER.close)
_TAG_AT_LINE_START = re.compile(rf"^[ \t]*({'|'.join(_TAGS)})", re.M)
_BROKEN_CALL_CODES = ("cut_call", "unreadable_call")
# With no tools the parser takes nothing for a call.
_STAND_IN_TOOLS = [{"name": "tool"}]

LOOP_MEANING = "The model repeats itself up to the end of the output, so a higher `max_tokens` will not help."
LOOP_REMEDY = (
    "Check the sampling settings against the model's card. The mask ends such a loop in a request with tools, "
    "unless the level is `off`, `HERMES_XML_CLOSE_LOOPS` is 0, or the limit comes first."
)

_WORD = re.compile(r"\w{1,8}|\S")
"""About one token."""
_WINDOW = 512
"""Shorter than the mask's, as nothing is cut on this verdict."""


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


def count_refused(reply: Completion) -> int:
    return len([call for call in reply.calls.values() if call.name == REFUSED_NAME])


def naming_refusal(fault: ReplyFault | None, reply: Completion) -> ReplyFault | None:
    if fault is None or not count_refused(reply):
        return fault
    return replace(fault, detail=f"a call was refused, and cannot run: {fault.detail}")


@dataclass(frozen=True)
class StrayCall:
    line: int
    excerpt: str
    drifted: bool
    tool: str | None = None


def find_call_markup(text: str, toolset: Toolset | None) -> StrayCall | None:
    """The first call, or piece of one, that is not just a mention or an example."""
    reply = parse(text, toolset or read_tools(_STAND_IN_TOOLS))
    tool = next((call.name for call in reply.calls), None)
    for problem in reply.problems:
        if problem.repaired or problem.code in _BROKEN_CALL_CODES:
            excerpt = text[problem.offset - problem.column + 1 :].strip().partition("\n")[0]
            return StrayCall(problem.line, excerpt, drifted=True, tool=tool or problem.tool)
    unfenced = without_blocks(text)
    if tag := _TAG_AT_LINE_START.search(unfenced):
        line = unfenced.count("\n", 0, tag.start()) + 1
        return StrayCall(line, unfenced[tag.start(1) :], drifted=not reply.calls, tool=tool)
    return StrayCall(1, text, drifted=False, tool=tool) if reply.calls else None


def ends_in_loop(text: str) -> bool:
    """For a loop that no mask has ended, in text that comes with no tokens."""
    words = [crc32(word.encode(errors="replace")) >> 1 for word in _WORD.findall(text)]
    return LoopDetector(_WINDOW).loops_with(0, words)
