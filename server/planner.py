"""Read a request into a plan, and put the plan's grammar on the request. A ValueError here is the client's 400."""

import json
import time
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import xgrammar
from vllm.sampling_params import StructuredOutputsParams

from hermes_xml.grammar import ReasoningState, Turn, read_tools
from hermes_xml.logits import build_mask
from hermes_xml.server import compat, metrics
from hermes_xml.server.answer import take_answer_format
from hermes_xml.server.options import Options
from hermes_xml.server.plan import Plan
from hermes_xml.server.report import report_toolset
from hermes_xml.server.vocabulary import Vocabulary


@dataclass(frozen=True)
class Planner:
    options: Options
    split_reasoning: bool = False
    """The server has a reasoning parser."""
    owns_reasoning: bool = False
    """That parser is ours, so requests with no tools are ours to read too."""

    def wants(self, request: Any) -> bool:
        return bool(request.tools) or self.owns_reasoning

    def plan(self, request: Any, reasoning: ReasoningState = "optional") -> Plan:
        options = self.options.for_request(request.vllm_xargs)
        tools, required, named = _read_tool_choice(request)
        toolset = read_tools(tools) if tools else None
        if named is not None and (toolset is None or named not in toolset.signatures):
            raise ValueError(f"tool_choice names {named!r:.80}, which is not among the usable tools")
        if required and toolset is None:
            raise ValueError("tool_choice requires a call, but the request has no function tool")
        if toolset is not None and options.level != "off" and (field := _unmaskable_field(request)):
            raise ValueError(
                f"this vLLM cannot mask a request with {field}: drop it, or set hermes_xml_constrain to off"
            )
        turn = Turn(
            level=options.level,
            required=required,
            tool=named,
            max_calls=1 if request.parallel_tool_calls is False else options.max_calls,
            reasoning=reasoning,
            budgeted=getattr(request, "thinking_token_budget", None) is not None,
        )
        return Plan(
            toolset=toolset,
            turn=turn,
            options=options,
            request_id=request.request_id,
            split_reasoning=self.split_reasoning,
            show_reasoning=getattr(request, "include_reasoning", True),
            streamed=bool(request.stream),
            # Older vLLMs drop the logprobs of a step that has no delta.
            send_every_step=options.whole_calls or bool(getattr(request, "logprobs", False)),
        )


def constrain(request: Any, plan: Plan, vocabulary: Vocabulary) -> None:
    """Set the request's grammar. It is slow for a new toolset, and safe to run in a thread."""
    if vocabulary.has_special_tags:
        compat.keep_special_tokens(request)
    if plan.toolset is None:
        return
    if plan.turn.level == "off":
        report_toolset(plan.toolset, ())
        return
    start = time.perf_counter()
    turn = replace(plan.turn, budgeted=False) if plan.turn.reasoning == "closed" else plan.turn
    answer = take_answer_format(request)
    mask = build_mask(plan.toolset, turn, answer=None if turn.must_call else answer)
    _check(mask.ebnf)
    metrics.CACHE.labels("hit" if mask.cached else "miss").inc()
    if not mask.cached:
        metrics.BUILD_SECONDS.observe(time.perf_counter() - start)
    report_toolset(plan.toolset, mask.relaxed)
    if vocabulary.has_special_tags:
        # vLLM may hide special tokens from a plain grammar, but never from a structural tag.
        tag = {"type": "structural_tag", "format": {"type": "grammar", "grammar": mask.ebnf}}
        request.structured_outputs = StructuredOutputsParams(structural_tag=json.dumps(tag))
    else:
        request.structured_outputs = StructuredOutputsParams(grammar=mask.ebnf)
    plan.masked = True


@lru_cache(maxsize=32)
def _check(ebnf: str) -> None:
    """Do once what vLLM would do on its event loop for each request. A grammar that fails later can kill an engine."""
    try:
        xgrammar.Grammar.from_ebnf(ebnf)
    except RuntimeError as error:
        raise ValueError(f"xgrammar cannot read the grammar for these tools: {error!s:.300}") from error


def _unmaskable_field(request: Any) -> str | None:
    if getattr(request, "use_beam_search", False):
        return "use_beam_search"
    return "ignore_eos" if request.ignore_eos and not compat.can_ignore_eos() else None


def _read_tool_choice(request: Any) -> tuple[list[dict[str, Any]], bool, str | None]:
    """The tools that may be called, whether one must be, and which."""
    choice = request.tool_choice
    if choice == "none" or not request.tools:
        return [], False, None
    tools = compat.function_tools(request)
    if choice in (None, "auto", "required"):
        return tools, choice == "required", None
    if choice.type == "allowed_tools":
        allowed = [entry.get("name") for entry in choice.tools]
        return [tool for tool in tools if tool["function"]["name"] in allowed], choice.mode == "required", None
    if choice.type not in ("function", "custom"):
        raise ValueError(f"a tool_choice of type {choice.type!r} names no function tool")
    return tools, False, getattr(choice, "function", choice).name
