"""All that is decided about one request before the engine runs it. A ValueError here is the client's 400."""

from dataclasses import dataclass, replace
from functools import cache
from types import SimpleNamespace
from typing import Any, Literal

from hermes_xml.grammar import ReasoningState, Toolset, Turn, read_tools
from hermes_xml.protocol.options import Options
from hermes_xml.protocol.repeats import CallKey
from hermes_xml.protocol.tools import ToolChoice, read_tool_choice
from hermes_xml.server.symbols import XGRAMMAR_MODULE, find
from hermes_xml.server.vllm_types import Request

Splitter = Literal["plugin", "vllm", "nobody"]
"""Who splits the reasoning from the answer: our parser; a reasoning parser with other tags; or, with none, nobody."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What to mask, and how to read and send the output."""

    toolset: Toolset | None
    """None when nothing is a call: no tools, or `tool_choice="none"`."""
    turn: Turn
    options: Options
    request_id: str
    splitter: Splitter
    show_reasoning: bool
    streamed: bool
    send_every_step: bool
    """A step with nothing to say still sends an empty delta."""
    refuse_undeclared: bool = False
    """`allowed_tools` has left out some of the client's tools."""
    next_in_cycle: frozenset[CallKey] = frozenset()
    """The calls with which this turn would go on round a cycle in the history."""
    answer_format: str | None = None
    """EBNF for the answer, where a second pass writes that."""
    formats_after_reasoning: bool = False
    """The turn's only grammar is its response format, which we put after any reasoning."""
    any_whitespace: bool = True
    """A JSON answer may be spaced freely, unless the server has `disable_any_whitespace`."""
    lists_forced_tokens: bool = False
    """The client gets the token ids, and so must learn which of them the mask chose."""
    is_offline: bool = False
    """An `LLM` may have no reasoning parser. So even with no tools, a budget and a format are ours to place."""
    left_out: tuple[str, ...] = ()
    """What the client sent and the model got only a note for."""

    @property
    def masked(self) -> bool:
        return self.toolset is not None and self.turn.level != "off"

    @property
    def sees_reasoning(self) -> bool:
        """Whether our grammar and parser get the output from its first token."""
        return self.splitter != "vllm"

    @property
    def mask_scope(self) -> Literal["turn", "answer", "nothing"]:
        if not (self.masked or self.formats_after_reasoning):
            return "nothing"
        return "turn" if self.sees_reasoning else "answer"

    def starting(self, reasoning: ReasoningState) -> "Plan":
        """This plan, once it is known where the prompt leaves the model."""
        return replace(self, turn=replace(self.turn, reasoning=reasoning)) if self.sees_reasoning else self


@dataclass(frozen=True)
class Planner:
    """A server's settings, from which each of its requests gets a plan."""

    options: Options
    splitter: Splitter = "vllm"
    reads_every_request: bool = False
    """The reasoning parser is ours too, so requests with no tools are ours to read."""

    def wants(self, request: Request) -> bool:
        return bool(request.tools) or self.reads_every_request

    def plan(self, request: Request) -> Plan:
        """The plan as far as the request alone decides it. `Plan.starting` adds what the prompt does."""
        options = self.options.for_request(request.vllm_xargs)
        tools, required, named, excludes_tools = tool_choice = tool_choice_of(request)
        toolset = read_tools(tools) if tools else None
        if named is not None and (toolset is None or named not in toolset.signatures):
            raise ValueError(f"tool_choice names {named!r:.80}, which is not among the usable tools")
        if required and toolset is None:
            raise ValueError("tool_choice requires a call, but the request has no function tool")
        turn = options.turn(tool_choice, parallel=request.parallel_tool_calls is not False)
        plan = Plan(
            toolset=toolset,
            turn=replace(turn, reasoning="optional"),
            options=options,
            request_id=request.request_id,
            splitter=self.splitter,
            show_reasoning=getattr(request, "include_reasoning", True),
            streamed=bool(request.stream),
            lists_forced_tokens=bool(getattr(request, "return_token_ids", False)),
            refuse_undeclared=excludes_tools,
            # Older vLLMs drop the logprobs of a step that has no delta.
            send_every_step=bool(toolset and options.whole_calls) or bool(getattr(request, "logprobs", False)),
        )
        if plan.masked and (field := _unmaskable_field(request)):
            raise ValueError(
                f"this vLLM cannot mask a request with {field}: drop it, or set hermes_xml_constrain to off"
            )
        return plan


def _unmaskable_field(request: Request) -> str | None:
    if getattr(request, "use_beam_search", False):
        return "use_beam_search"
    return "ignore_eos" if request.ignore_eos and not _can_ignore_eos() else None


@cache
def _can_ignore_eos() -> bool:
    """Whether a masked request may go on past its end of turn. Up to 0.28, vLLM fails it there with a 500."""
    accept_tokens = find(f"{XGRAMMAR_MODULE}:XgrammarGrammar.accept_tokens")
    try:
        return bool(accept_tokens(SimpleNamespace(_is_terminated=True), "", []))
    except (AttributeError, TypeError):  # rewritten since 0.35, which allows it
        return True


def tool_choice_of(request: Request) -> ToolChoice:
    """The tools and choice of vLLM's chat or Responses request."""
    tools = [
        {**dict(tool.function), "type": "function"} if hasattr(tool, "function") else _as_json(tool)
        for tool in request.tools or ()
    ]
    return read_tool_choice(tools, _as_json(request.tool_choice))


def _as_json(model: Any) -> Any:
    """A model's fields one level down. `model_dump` would copy each schema, and fails on one that is very deep."""
    if not hasattr(model, "model_fields_set"):
        return model
    fields = {name: _as_json(value) for name, value in model}
    if fields.get("type") == "namespace":
        fields["tools"] = [_as_json(tool) for tool in fields["tools"]]
    return fields
