"""What the plugin does around vLLM's own code, on every version. A request with no plan passes straight through."""

import asyncio
import json
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from functools import partial, wraps
from typing import Any

from hermes_xml.server import compat
from hermes_xml.server.heartbeat import with_pings, with_progress
from hermes_xml.server.plan import PROBLEMS_FIELD, plan_for_sampling, plan_of
from hermes_xml.server.planner import Planner, constrain
from hermes_xml.server.relay import relay_stream, relay_whole
from hermes_xml.server.vocabulary import vocabulary_of

Function = Callable[..., Any]

# /v1/messages makes its own chat request, so its route cannot find the plan on the request that it was given.
_holds_calls: ContextVar[bool] = ContextVar("hermes_xml_holds_calls", default=False)


class _RefusalError(ValueError):
    """A request that we cannot serve, and the cause."""


def install(planner: Planner) -> None:
    for route in compat.ROUTES:
        route.install(_answer_refusals)
    compat.RENDER.install(partial(_plan_around_rendering, planner))
    compat.VALIDATE.install(_choose_xgrammar)
    if compat.GENERATE.install(_relay_outputs):
        compat.mend_routes()
        compat.CHAT_REPLY.install(_add_problems_to_messages)
        compat.RESPONSES_REPLY.install(_add_problems_to_response)
    compat.MESSAGES.install(_ping_while_holding)
    compat.RESPONSES_EVENTS.install(_show_progress_while_holding)


def _plan_around_rendering(planner: Planner, render: Function) -> Function:
    """Refuse bad tools before the prompt is rendered, and build the grammar after, both off the event loop."""
    served = (compat.protocol("ChatCompletionRequest"), compat.protocol("ResponsesRequest"))

    @wraps(render)
    async def preprocess_chat(self: Any, request: Any, messages: list[Any], *args: Any, **kwargs: Any) -> Any:
        if not (isinstance(request, served) and planner.wants(request)):
            return await render(self, request, messages, *args, **kwargs)
        plan = await _off_loop(planner.plan, request)
        if getattr(request, "use_beam_search", False):  # unmasked, and its many engine requests are not one turn
            return await render(self, request, messages, *args, **kwargs)
        plan.attach(request)
        _holds_calls.set(plan.streamed and plan.options.whole_calls)
        conversation, prompts = await render(self, request, [*map(_without_cut_calls, messages)], *args, **kwargs)
        vocabulary = vocabulary_of(self.renderer.get_tokenizer())
        plan.turn = replace(plan.turn, reasoning=vocabulary.reasoning_after(prompts[0].get("prompt_token_ids")))
        await _off_loop(constrain, request, plan, vocabulary)
        return conversation, prompts

    return preprocess_chat


async def _off_loop(work: Function, *args: Any) -> Any:
    try:
        return await asyncio.to_thread(work, *args)
    except ValueError as error:
        raise _RefusalError(str(error)) from error


def _answer_refusals(route: Function) -> Function:
    """Left to vLLM, the error could cost the client its connection, or come back as a 500."""

    @wraps(route)
    async def route_or_400(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return await route(self, *args, **kwargs)
        except _RefusalError as refusal:
            return self.create_error_response(str(refusal))

    return route_or_400


def _without_cut_calls(message: Any) -> Any:
    """A cut call comes back in the history with arguments that are not JSON, and must not fail every later turn."""
    if not isinstance(message, dict) or not isinstance(message.get("tool_calls"), list):
        return message
    return {**message, "tool_calls": [*map(_with_readable_arguments, message["tool_calls"])]}


def _with_readable_arguments(call: Any) -> Any:
    function = call.get("function") if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("arguments"), str):
        return call
    try:
        readable = isinstance(json.loads(function["arguments"]), dict)
    except (ValueError, RecursionError):
        readable = False
    return call if readable else {**call, "function": {**function, "arguments": "{}"}}


def _choose_xgrammar(validate: Function) -> Function:
    """Our grammar is checked already, and only xgrammar can read it, whatever backend other requests get."""

    @wraps(validate)
    def validate_unless_ours(params: Any, *args: Any, **kwargs: Any) -> None:
        plan = plan_for_sampling(params)
        if plan is not None and plan.masked:
            compat.use_xgrammar(params)
        else:
            validate(params, *args, **kwargs)

    return validate_unless_ours


def _relay_outputs(generate: Function) -> Function:
    @wraps(generate)
    def generate_and_relay(
        self: Any, prompt: Any, sampling_params: Any, request_id: str, *args: Any, **kwargs: Any
    ) -> Any:
        plan = plan_for_sampling(sampling_params)
        if plan is None:
            return generate(self, prompt, sampling_params, request_id, *args, **kwargs)
        plan.request_id = request_id
        if plan.masked:
            kwargs["reasoning_ended"] = True  # the grammar covers the reasoning, so it starts at the first token
        results = generate(self, prompt, sampling_params, request_id, *args, **kwargs)
        return (relay_stream if plan.streamed else relay_whole)(plan, results)

    return generate_and_relay


def _add_problems_to_messages(reply: Function) -> Function:
    @wraps(reply)
    async def reply_with_problems(self: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        response, plan = await reply(self, request, *args, **kwargs), plan_of(request)
        for choice, problems in zip(getattr(response, "choices", ()), plan.problems if plan else (), strict=False):
            if problems:
                setattr(choice.message, PROBLEMS_FIELD, problems)
        return response

    return reply_with_problems


def _add_problems_to_response(reply: Function) -> Function:
    @wraps(reply)
    async def reply_with_problems(self: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        response, plan = await reply(self, request, *args, **kwargs), plan_of(request)
        if plan is not None and any(plan.problems):
            setattr(response, PROBLEMS_FIELD, [problem for problems in plan.problems for problem in problems])
        return response

    return reply_with_problems


def _ping_while_holding(route: Function) -> Function:
    @wraps(route)
    async def route_with_pings(*args: Any, **kwargs: Any) -> Any:
        _holds_calls.set(False)
        reply = await route(*args, **kwargs)
        return with_pings(reply) if _holds_calls.get() and hasattr(reply, "__anext__") else reply

    return route_with_pings


def _show_progress_while_holding(stream: Function) -> Function:
    @wraps(stream)
    def stream_with_progress(self: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        events, plan = stream(self, request, *args, **kwargs), plan_of(request)
        return with_progress(events) if plan is not None and plan.options.whole_calls else events

    return stream_with_progress
