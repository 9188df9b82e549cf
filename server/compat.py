"""All that differs between vLLM's versions, found by feature and never by number.

First where things live, and the hooks with the promise that rests on each. Then the mends that older versions need.
Every vLLM process imports this module, so it imports vLLM's own modules only on use.
"""

import inspect
import logging
import re
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from copy import copy
from dataclasses import dataclass
from functools import cache, wraps
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from hermes_xml.server.plan import TICKET, Plan, plan_of

Function = Callable[..., Any]

logger = logging.getLogger("vllm.hermes_xml")  # under vLLM's logger, for its handlers and level

_CHAT = "vllm.entrypoints.openai.chat_completion"
_RESPONSES = "vllm.entrypoints.openai.responses"
_PROTOCOLS = (
    "vllm.entrypoints.generate.base.protocol",
    "vllm.entrypoints.openai.engine.protocol",
    f"{_CHAT}.protocol",
    f"{_RESPONSES}.protocol",
)


def _find(*places: str) -> Any:
    """The first `module:name` that exists, or None."""
    for place in places:
        module, name = place.split(":")
        try:
            return getattr(import_module(module), name)
        except (ImportError, AttributeError):
            continue
    return None


@cache
def protocol(name: str) -> Any:
    found = _find(*(f"{module}:{name}" for module in _PROTOCOLS))
    if found is None:
        raise ImportError(f"hermes-xml does not know where this vLLM keeps {name}")
    return found


@dataclass(frozen=True)
class Hook:
    """A method of vLLM's that we wrap, the parameters that we rely on, and what is lost without it."""

    classes: tuple[str, ...]
    method: str
    parameters: tuple[str, ...]
    loss: str

    def takes(self, *parameters: str) -> bool:
        method = getattr(_find(*self.classes), self.method, None)
        return callable(method) and set(parameters) <= inspect.signature(method).parameters.keys()

    def install(self, wrap: Callable[[Function], Function]) -> bool:
        """Wrap the method, unless `wrap` has done so already. If it is not as we know it, log the loss."""
        if not self.takes(*self.parameters):
            name = f"{self.classes[0].split(':')[1]}.{self.method}({', '.join(self.parameters)})"
            logger.error("hermes-xml: this vLLM has no %s, so %s.", name, self.loss)
            return False
        owner = _find(*self.classes)
        key = (owner, self.method, getattr(wrap, "func", wrap))
        if key not in _installed:
            method = inspect.getattr_static(owner, self.method)
            bound = isinstance(method, classmethod)
            setattr(owner, self.method, classmethod(wrap(method.__func__)) if bound else wrap(method))
            _installed.add(key)
        return True


_installed: set[object] = set()

COMPOSE = Hook(
    ("vllm.parser:ParserManager",),
    "get_parser",
    ("tool_parser_name", "reasoning_parser_name"),
    "with --tool-call-parser hermes_xml, reasoning is not masked and calls inside it are lost",
)
RENDER = Hook(
    ("vllm.renderers.online_renderer:OnlineRenderer", "vllm.entrypoints.serve.render.serving:OpenAIServingRender"),
    "preprocess_chat",
    ("request", "messages"),
    "a new grammar stalls other streams while it is built, and the mask may misjudge whether reasoning is open",
)
VALIDATE = Hook(
    ("vllm.sampling_params:SamplingParams",),
    "_validate_structured_outputs",
    (),
    "masked requests fail unless the structured-output backend is xgrammar or auto",
)
GENERATE = Hook(
    ("vllm.v1.engine.async_llm:AsyncLLM",),
    "generate",
    ("prompt", "sampling_params", "request_id", "reasoning_ended"),
    "reasoning may run unmasked, a stream may lose its end, and a cut turn may not report `length`",
)
CHAT_REPLY = Hook(
    (f"{_CHAT}.serving:OpenAIServingChat",),
    "chat_completion_full_generator",
    ("request", "result_generator"),
    "chat replies do not list their problems, and a cut turn may not report `length`",
)
RESPONSES_REPLY = Hook(
    (f"{_RESPONSES}.serving:OpenAIServingResponses",),
    "responses_full_generator",
    ("request",),
    "/v1/responses does not list a reply's problems",
)
MESSAGES = Hook(
    ("vllm.entrypoints.anthropic.serving:AnthropicServingMessages",),
    "create_messages",
    (),
    "/v1/messages is silent while a whole call is held",
)
RESPONSES_EVENTS = Hook(
    RESPONSES_REPLY.classes, "responses_stream_generator", ("request",), "/v1/responses is silent while a call is held"
)
ROUTES = (
    Hook(CHAT_REPLY.classes, "render_chat_request", ("request",), "bad tools may get a 500 on /v1/messages"),
    Hook(RESPONSES_REPLY.classes, "create_responses", ("request",), "a 400 on /v1/responses may close the connection"),
)
_CHAT_STREAM = Hook(
    CHAT_REPLY.classes, "chat_completion_stream_generator", ("request",), "a cut stream may not report `length`"
)
_RESPONSES_STREAM = Hook(
    RESPONSES_REPLY.classes,
    "_process_simple_streaming_events",
    ("request", "sampling_params", "result_generator"),
    "a /v1/responses stream that mixes text and calls is malformed",
)
_GRAMMAR_INIT = Hook(
    ("vllm.v1.structured_output:StructuredOutputManager",),
    "grammar_init",
    ("request",),
    "masked requests fail once another request has chosen a backend other than xgrammar",
)


def require_xgrammar() -> None:
    if not hasattr(_find("xgrammar:Grammar"), "from_lark"):
        raise ImportError("hermes-xml needs xgrammar 0.2.5 or later: run `uv pip install 'xgrammar>=0.2.5'`")


def function_tools(request: Any) -> list[dict[str, Any]]:
    """A request's function tools in the chat shape, under the names that the model is shown."""
    if not isinstance(request, protocol("ResponsesRequest")):
        return [{"type": "function", "function": dict(tool.function)} for tool in request.tools]
    tools = _find(f"{_RESPONSES}.utils:construct_tool_dicts")(request.tools, "auto") or []
    return [tool for tool in tools if tool["function"].get("type", "function") == "function"]


def makes_all_tools_strict(parser_class: Any) -> bool:
    """Whether the server runs with `--tool-strict-level parameter`."""
    return getattr(getattr(parser_class, "tool_strict_level", None), "name", None) == "PARAMETER"


def keep_special_tokens(request: Any) -> None:
    request.skip_special_tokens = False
    if "spaces_between_special_tokens" in type(request).model_fields:
        request.spaces_between_special_tokens = False


def can_ignore_eos() -> bool:
    """Whether a masked request may go on past its end of turn. 0.20 and 0.27 fail it there with a 500."""
    grammar = _find("vllm.v1.structured_output.backend_xgrammar:XgrammarGrammar")
    return bool(grammar.accept_tokens(SimpleNamespace(_is_terminated=True), "", []))


def mask_from_first_token(request: Any) -> None:
    """vLLM's own way to ask, where it has one. It also holds when another server runs the rendered request."""
    if hasattr(request, "_grammar_from_parser"):
        request._grammar_from_parser = True


def use_xgrammar(sampling_params: Any) -> None:
    sampling_params.structured_outputs._backend = "xgrammar"


def mend_engine() -> None:
    if not hasattr(_find(*_GRAMMAR_INIT.classes), "_get_backend"):
        _GRAMMAR_INIT.install(_keep_own_backend)


def mend_routes() -> None:
    if CHAT_REPLY.takes("reasoning_parser"):
        CHAT_REPLY.install(_parse_in_one_pass)
    if _find(f"{_CHAT}.stream_processor:ChatStreamProcessor") is None:
        CHAT_REPLY.install(_keep_finish_reasons)
        _CHAT_STREAM.install(_keep_streamed_finish_reasons)
    if _find(f"{_RESPONSES}.streaming_events:split_delta") is None:
        _RESPONSES_STREAM.install(_stream_item_by_item)


def _keep_own_backend(grammar_init: Function) -> Function:
    """0.20 and 0.27 give all requests the first one's backend. Ours get a manager that holds xgrammar for them."""

    @wraps(grammar_init)
    def init(manager: Any, request: Any) -> None:
        params = request.sampling_params
        planned = request.structured_output_request is not None and TICKET in (params.extra_args or {})
        if not planned or params.structured_outputs._backend != "xgrammar":
            grammar_init(manager, request)
            return
        if not hasattr(manager, "hermes_xml_twin"):
            manager.hermes_xml_twin = copy(manager)
            manager.hermes_xml_twin.backend = None
        grammar_init(manager.hermes_xml_twin, request)
        if manager._grammar_bitmask is None:  # the manager would ask its own backend, and may have none
            backend = manager.hermes_xml_twin.backend
            rows = manager.vllm_config.scheduler_config.max_num_seqs * (1 + backend.num_speculative_tokens)
            manager._grammar_bitmask = backend.allocate_token_bitmask(rows)

    return init


def _parse_in_one_pass(reply: Function) -> Function:
    """0.20 parses a whole chat reply without the composed parser, and fails on a named call that was cut."""

    @wraps(reply)
    async def parsed_reply(serving: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        plan = plan_of(request)
        if plan is None:
            return await reply(serving, request, *args, **kwargs)
        call = inspect.signature(reply).bind(
            serving, request.model_copy(update={"tool_choice": "none"}), *args, **kwargs
        )
        call.arguments["reasoning_parser"] = None
        response = await reply(*call.args, **call.kwargs)
        parser = serving.parser_cls(call.arguments["tokenizer"], request.tools)
        for choice, output in zip(getattr(response, "choices", ()), plan.outputs, strict=False):
            message = choice.message
            echo = message.content.removesuffix(output.text)
            message.reasoning, content, calls = parser.parse(output.text, request)
            message.content = echo + (content or "") or None
            calls = calls[:1] if request.parallel_tool_calls is False else calls
            message.tool_calls = [protocol("ToolCall")(id=function.id, function=function) for function in calls]
        return response

    return parsed_reply


class ResponseItems:
    """0.20's /v1/responses asks the parser for output items, and would read a forced call as JSON."""

    def extract_response_outputs(
        self: Any, *, model_output: str, model_output_token_ids: Sequence[int], request: Any, **kwargs: Any
    ) -> Any:
        source = self
        if self.planner.wants(request):
            reasoning, content, calls = self.parse(model_output, request, True, model_output_token_ids)
            source = SimpleNamespace(
                extract_reasoning=lambda *_: (reasoning, content), _parse_tool_calls=lambda **_: (calls, content)
            )
        return _find("vllm.parser:DelegatingParser").extract_response_outputs(
            source, model_output=model_output, model_output_token_ids=model_output_token_ids, request=request, **kwargs
        )


def _finish_reason(serving: Any, plan: Plan, engine_reason: str, called: bool) -> str:
    """0.20 and 0.27 hide `length` once a call was made, and /v1/messages has `end_turn` for a named tool."""
    named_in_chat = plan.turn.tool is not None and not hasattr(serving, "create_messages")
    return "tool_calls" if called and engine_reason == "stop" and not named_in_chat else engine_reason


def _keep_finish_reasons(reply: Function) -> Function:
    @wraps(reply)
    async def truthful_reply(serving: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        response, plan = await reply(serving, request, *args, **kwargs), plan_of(request)
        if plan is not None:
            for choice, output in zip(getattr(response, "choices", ()), plan.outputs, strict=False):
                called = bool(choice.message.tool_calls)
                choice.finish_reason = _finish_reason(serving, plan, output.finish_reason, called)
        return response

    return truthful_reply


def _keep_streamed_finish_reasons(stream: Function) -> Function:
    async def corrected(serving: Any, plan: Plan, chunks: AsyncGenerator[str, None]) -> AsyncGenerator[str, None]:
        async with aclosing(chunks):
            async for chunk in chunks:
                if plan.step is not None and plan.step.finish_reason:
                    reason = _finish_reason(serving, plan, plan.step.finish_reason, plan.step.called)
                    chunk = re.sub(r'"finish_reason":"\w+"', f'"finish_reason":"{reason}"', chunk)
                yield chunk

    @wraps(stream)
    def truthful_stream(serving: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        chunks, plan = stream(serving, request, *args, **kwargs), plan_of(request)
        return chunks if plan is None else corrected(serving, plan, chunks)

    return truthful_stream


def _stream_item_by_item(process: Function) -> Function:
    """0.20's /v1/responses streams one output item well and a change of item badly, so run it once for each."""

    async def events(plan: Plan, run: Function, contexts: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
        steps = (context async for context in contexts if _item_of(plan) is not None)
        context = await anext(steps, None)

        async def one_item() -> AsyncGenerator[Any, None]:
            nonlocal context
            item = _item_of(plan)
            while context is not None and _item_of(plan) == item:
                yield context
                context = await anext(steps, None)

        index = 0
        while context is not None:
            async for event in run(one_item()):
                event.output_index = index
                yield event
            index += 1

    @wraps(process)
    def process_items(serving: Any, request: Any, params: Any, contexts: Any, *args: Any) -> Any:
        def run(some_contexts: Any) -> Any:
            return process(serving, request, params, some_contexts, *args)

        plan = plan_of(request)
        return run(contexts) if plan is None else events(plan, run, contexts)

    return process_items


def _item_of(plan: Plan) -> int | str | None:
    """The output item that the current delta belongs to: a call's index, the reasoning or the text."""
    delta = plan.step.delta if plan.step else None
    if delta is not None and delta.tool_calls:
        return int(delta.tool_calls[0].index)
    return next((kind for kind in ("reasoning", "content") if getattr(delta, kind, None)), None)
