"""Read a request into a plan. A ValueError here is the client's 400."""

from dataclasses import dataclass, replace
from typing import Any

from hermes_xml.grammar import read_tools
from hermes_xml.protocol.options import Options
from hermes_xml.protocol.tools import ToolChoice, read_tool_choice
from hermes_xml.server import features
from hermes_xml.server.request.plan import Plan, Splitter


@dataclass(frozen=True)
class Planner:
    """A server's settings, from which each of its requests gets a plan."""

    options: Options
    splitter: Splitter = "vllm"
    reads_every_request: bool = False
    """The reasoning parser is ours too, so requests with no tools are ours to read."""

    def wants(self, request: Any) -> bool:
        return bool(request.tools) or self.reads_every_request

    def plan(self, request: Any) -> Plan:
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
            refuse_undeclared=excludes_tools,
            # Older vLLMs drop the logprobs of a step that has no delta.
            send_every_step=bool(toolset and options.whole_calls) or bool(getattr(request, "logprobs", False)),
        )
        if plan.masked and (field := _unmaskable_field(request)):
            raise ValueError(
                f"this vLLM cannot mask a request with {field}: drop it, or set hermes_xml_constrain to off"
            )
        return plan


def _unmaskable_field(request: Any) -> str | None:
    if getattr(request, "use_beam_search", False):
        return "use_beam_search"
    return "ignore_eos" if request.ignore_eos and not features.can_ignore_eos() else None


def tool_choice_of(request: Any) -> ToolChoice:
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
