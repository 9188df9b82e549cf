"""Around the rendering of a prompt: rewrite and plan the request before it, and build the grammar after it."""

import asyncio
from dataclasses import replace
from functools import partial, wraps
from typing import Any

from hermes_xml.grammar.format.tags import CALL, FUNCTION
from hermes_xml.parsing import parse
from hermes_xml.protocol.repeats import next_in_cycle
from hermes_xml.protocol.rewrites.walk import notes_in
from hermes_xml.protocol.routes import Json, RequestError
from hermes_xml.server.api.capture import recorder_for
from hermes_xml.server.api.chat_template import ARE_IN_RENDERER, renderers_settings, settings_in_request
from hermes_xml.server.api.constraint import constrain, has_response_format, take_response_format
from hermes_xml.server.api.context import RequestContext, current_connection
from hermes_xml.server.api.generate import prepare_signatures
from hermes_xml.server.api.overrides import require_overrides_to_refuse_calls
from hermes_xml.server.api.plan import Plan, Planner
from hermes_xml.server.api.prompt import make_prompt
from hermes_xml.server.patch import Function, patch
from hermes_xml.server.symbols import api_class
from hermes_xml.server.vllm_types import HasRenderer, Rendered, Renderer, Request
from hermes_xml.server.vocabulary import vocabulary_of

_TEMPLATE_ARGUMENTS = () if ARE_IN_RENDERER else ("default_template", "default_template_content_format")

_planner: Planner


def use_planner(planner: Planner) -> None:
    global _planner
    _planner = planner


def default_level() -> str:
    return _planner.options.level


def reads_every_request() -> bool:
    return _planner.reads_every_request


@patch(
    "vllm.renderers.online_renderer:OnlineRenderer.preprocess_chat",
    "vllm.entrypoints.serve.render.serving:OpenAIServingRender.preprocess_chat",
    takes=("request", "messages", "tool_dicts", *_TEMPLATE_ARGUMENTS),
    vital=True,
    loss="the mask may misjudge whether reasoning is open, and a new grammar stalls other streams while it is built",
)
def _plan_around_rendering(preprocess: Function) -> Function:
    served = (api_class("ChatCompletionRequest"), api_class("ResponsesRequest"))

    @wraps(preprocess)
    async def preprocess_chat(
        self: HasRenderer, request: Request, messages: list[Json], *args: object, **kwargs: object
    ) -> object:
        settings = renderers_settings(self.renderer)

        async def render_by_vllm(rewritten: list[Json], arguments: Json) -> object:
            with settings_in_request(request, arguments, settings) as rest:
                return await preprocess(self, request, rewritten, *args, **rest)

        render = partial(make_prompt, render_by_vllm, self, request, messages, settings | kwargs)
        if not (hasattr(request, "tools") and _planner.wants(request)):
            return await render(None)
        if not isinstance(request, served):  # as on /tokenize
            return await render(_planner.options.for_request(getattr(request, "vllm_xargs", None)))
        plan = await _off_loop(_planner.plan, request)
        context = RequestContext(plan)
        if plan.masked:
            require_overrides_to_refuse_calls(
                plan.options,
                plan.splitter,
                config=getattr(self.renderer, "config", None),
                is_rendered_apart=context.connection.only_renders,
            )
        if getattr(request, "use_beam_search", False):  # unmasked, and its many engine requests are not one turn
            return await render(plan.options)
        return await render_and_constrain(request, context, render, self.renderer)

    return preprocess_chat


async def render_and_constrain(
    request: Request, context: RequestContext, render: Function, renderer: Renderer
) -> Rendered:
    """`render(options)` gives the conversation and its prompts, and so does this."""
    if current_connection.get() is None:  # as under `vllm run-batch`
        context.connection.reporter.recorder = recorder_for(request)
    transfer = getattr(request, "kv_transfer_params", None) or {}
    context.connection.reporter.is_prefill_only = bool(transfer.get("do_remote_decode"))
    context.attach_to(request)  # so that `adjust_request`, which runs on the event loop, leaves it alone
    conversation, prompts = await render(context.plan.options)
    vocabulary = vocabulary_of(renderer.get_tokenizer())
    reasoning = vocabulary.reasoning_after(prompts[0].get("prompt_token_ids"))
    context.plan = replace(context.plan.starting(reasoning), next_in_cycle=next_in_cycle(conversation))
    any_whitespace = not renderer.config.structured_outputs_config.disable_any_whitespace
    context.plan = replace(context.plan, any_whitespace=any_whitespace, left_out=notes_in(conversation))
    prefill = vocabulary.last_turn(prompts[0].get("prompt_token_ids"))
    if CALL.stem in prefill or FUNCTION.stem in prefill:
        await _off_loop(_refuse_prefill_inside_call, prefill, context.plan)
    if has_response_format(request):
        only_renders = context.connection.only_renders
        context.plan = await _off_loop(_with_place_for_format, request, context.plan, prompts[0], only_renders)
        context.attach_to(request)  # again, as its id tells the engine what the grammar covers
    await _off_loop(constrain, request, context.plan, vocabulary)
    await prepare_signatures(context.plan)
    return conversation, prompts


def _refuse_prefill_inside_call(prefill: str, plan: Plan) -> None:
    """The rest of that call would be neither masked nor read."""
    if prefill.rstrip().endswith(CALL.close):
        return
    if any(problem.code == "cut_call" for problem in parse(prefill, plan.toolset, cut=True).problems):
        raise ValueError(
            f"the last message ends inside a tool call, which cannot be continued: end it before {CALL.open}, "
            "and name the tool in tool_choice"
        )


def _with_place_for_format(request: Request, plan: Plan, prompt: Json, only_renders: bool) -> Plan:
    if plan.masked and plan.turn.markup_only and plan.splitter == "plugin" and not plan.turn.must_call:
        _require_second_pass(prompt, only_renders)
        return replace(plan, answer_format=take_response_format(request, plan.any_whitespace))
    if plan.masked or plan.splitter != "plugin":
        return plan
    # There vLLM masks from the first token, so the answer would be written as reasoning.
    is_masked_too_soon = plan.turn.reasoning == "open" and (plan.is_offline or not plan.show_reasoning)
    must_be_watched = plan.turn.reasoning == "closed" and plan.is_offline  # as no reply is clean otherwise
    return replace(plan, formats_after_reasoning=is_masked_too_soon or must_be_watched)


def _require_second_pass(prompt: Json, only_renders: bool) -> None:
    if only_renders or prompt.get("type") not in ("token", "multimodal"):
        obstacle = "where one request renders and another generates" if only_renders else "after prompt embeddings"
        raise ValueError(
            f"a response format beside tools takes a second pass, and there can be none {obstacle}: "
            "leave the format out, or set tool_choice to required or none"
        )


async def _off_loop(work: Function, *args: object) -> Any:
    try:
        return await asyncio.to_thread(work, *args)
    except ValueError as error:
        raise RequestError(str(error)) from error
