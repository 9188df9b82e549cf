"""Around the rendering of a prompt: plan the request before it, and build the grammar after it."""

import asyncio
from contextvars import ContextVar
from functools import wraps
from typing import Any

from hermes_xml.server.hook import Function, hook
from hermes_xml.server.places import CHAT_ROUTE, RESPONSES_ROUTE, protocol
from hermes_xml.server.reply.reader import Reader
from hermes_xml.server.request.constraint import constrain
from hermes_xml.server.request.plan import Plan
from hermes_xml.server.request.planner import Planner
from hermes_xml.server.ticket import attach
from hermes_xml.server.vocabulary import vocabulary_of

current_reader: ContextVar[Reader | None] = ContextVar("hermes_xml_reader", default=None)
"""For /v1/messages, which makes a chat request of its own and so cannot find it on the one that it was given."""

_planner: Planner


class RefusalError(ValueError):
    """A request that we cannot serve, and the cause."""


def use_planner(planner: Planner) -> None:
    global _planner
    _planner = planner


@hook(
    "vllm.renderers.online_renderer:OnlineRenderer.preprocess_chat",
    "vllm.entrypoints.serve.render.serving:OpenAIServingRender.preprocess_chat",
    takes=("request", "messages"),
    loss="a new grammar stalls other streams while it is built, and the mask may misjudge whether reasoning is open",
)
def _plan_around_rendering(render: Function) -> Function:
    served = (protocol("ChatCompletionRequest"), protocol("ResponsesRequest"))

    @wraps(render)
    async def preprocess_chat(self: Any, request: Any, messages: list[Any], *args: Any, **kwargs: Any) -> Any:
        if not (isinstance(request, served) and _planner.wants(request)):
            return await render(self, request, messages, *args, **kwargs)
        plan: Plan = await _off_loop(_planner.plan, request)
        if getattr(request, "use_beam_search", False):  # unmasked, and its many engine requests are not one turn
            return await render(self, request, messages, *args, **kwargs)
        attach(request, Reader(plan))  # so that `adjust_request`, which runs on the event loop, leaves it alone
        conversation, prompts = await render(self, request, messages, *args, **kwargs)
        vocabulary = vocabulary_of(self.renderer.get_tokenizer())
        plan = plan.starting(vocabulary.reasoning_after(prompts[0].get("prompt_token_ids")))
        reader = Reader(plan)
        attach(request, reader)
        current_reader.set(reader)
        await _off_loop(constrain, request, plan, vocabulary)
        return conversation, prompts

    return preprocess_chat


async def _off_loop(work: Function, *args: Any) -> Any:
    try:
        return await asyncio.to_thread(work, *args)
    except ValueError as error:
        raise RefusalError(str(error)) from error


def _answer_refusals(route: Function) -> Function:
    """Left to vLLM, the error could cost the client its connection, or come back as a 500."""

    @wraps(route)
    async def route_or_400(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return await route(self, *args, **kwargs)
        except RefusalError as refusal:
            return self.create_error_response(str(refusal))

    return route_or_400


_refuse_on_chat = hook(f"{CHAT_ROUTE}.render_chat_request", loss="bad tools may get a 500 on /v1/messages")(
    _answer_refusals
)
_refuse_on_responses = hook(
    f"{RESPONSES_ROUTE}.create_responses", loss="a 400 on /v1/responses may close the connection"
)(_answer_refusals)
