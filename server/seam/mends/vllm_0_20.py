"""Mends for vLLM 0.20, whose routes do some of their parsing themselves."""

import inspect
from collections.abc import AsyncGenerator, Sequence
from functools import wraps
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from hermes_xml.server import thinking_budget
from hermes_xml.server.hook import Function, hook, is_provided
from hermes_xml.server.places import CHAT_ROUTE, RESPONSES_ROUTE, find, is_loaded, protocol, takes
from hermes_xml.server.thinking_budget.worker import lift_after
from hermes_xml.server.ticket import reader_of

if TYPE_CHECKING:
    from hermes_xml.server.reply.reader import Reader

_CHAT_REPLY = f"{CHAT_ROUTE}.chat_completion_full_generator"
_RESPONSE_ITEMS = "vllm.parser:DelegatingParser.extract_response_outputs"
_OLD_RUNNER = "vllm.v1.worker.gpu_model_runner:GPUModelRunner"
_BUDGETS = "vllm.v1.sample.logits_processor.builtin:ThinkingTokenBudgetLogitsProcessor"
_SPLIT_DELTA = "vllm.entrypoints.openai.responses.streaming_events:split_delta"


@hook(
    _CHAT_REPLY,
    takes=("request", "tokenizer"),
    needed=lambda: is_provided("relay") and takes(find(_CHAT_REPLY), "reasoning_parser"),
    loss="a whole chat reply loses calls inside reasoning, and a named call that was cut fails",
)
def _parse_in_one_pass(reply: Function) -> Function:
    """A whole chat reply is parsed without the composed parser. So let vLLM parse nothing, and do it afterwards."""

    @wraps(reply)
    async def parsed_reply(route: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        reader = reader_of(request)
        if reader is None:
            return await reply(route, request, *args, **kwargs)
        call = inspect.signature(reply).bind(route, request.model_copy(update={"tool_choice": "none"}), *args, **kwargs)
        reasoning_parser, call.arguments["reasoning_parser"] = call.arguments.get("reasoning_parser"), None
        response = await reply(*call.args, **call.kwargs)
        parser = route.parser_cls(call.arguments["tokenizer"], request.tools)
        parser.reasoning_parser = reasoning_parser  # this one knows the template's arguments
        for choice, ending in zip(getattr(response, "choices", ()), reader.endings, strict=False):
            message = choice.message
            echo = message.content.removesuffix(ending.text)
            message.reasoning, content, calls = parser.parse(ending.text, request)
            message.content = echo + (content or "") or None
            calls = calls[:1] if request.parallel_tool_calls is False else calls
            message.tool_calls = [protocol("ToolCall")(id=function.id, function=function) for function in calls]
        return response

    return parsed_reply


@hook(
    _RESPONSE_ITEMS,
    takes=("model_output", "model_output_token_ids", "request"),
    uses=("vllm.parser:DelegatingParser._parse_tool_calls",),
    needed=lambda: find(_RESPONSE_ITEMS) is not None,
    loss="/v1/responses loses calls inside reasoning, and forced ones",
)
def _make_items_from_one_pass(extract: Function) -> Function:
    """/v1/responses asks the parser for output items, and would read a forced call as JSON."""

    @wraps(extract)
    def extract_items(
        parser: Any, *, model_output: str, model_output_token_ids: Sequence[int], request: Any, **kwargs: Any
    ) -> Any:
        if hasattr(parser, "planner") and parser.planner.wants(request):
            reasoning, content, calls = parser.parse(model_output, request, True, model_output_token_ids)
            parser = SimpleNamespace(
                extract_reasoning=lambda *_: (reasoning, content), _parse_tool_calls=lambda **_: (calls, content)
            )
        return extract(
            parser, model_output=model_output, model_output_token_ids=model_output_token_ids, request=request, **kwargs
        )

    return extract_items


@hook(
    f"{RESPONSES_ROUTE}._process_simple_streaming_events",
    takes=("request", "sampling_params", "result_generator"),
    needed=lambda: is_provided("relay") and find(_SPLIT_DELTA) is None,
    loss="a /v1/responses stream that mixes text and calls is malformed",
)
def _stream_item_by_item(process: Function) -> Function:
    """/v1/responses streams one output item well and a change of item badly, so run it once for each."""

    @wraps(process)
    def process_items(route: Any, request: Any, params: Any, contexts: Any, *args: Any) -> Any:
        def run(some_contexts: Any) -> Any:
            return process(route, request, params, some_contexts, *args)

        reader = reader_of(request)
        if reader is None or not reader.plan.sees_reasoning:
            return run(contexts)
        return _events_by_item(reader, run, contexts)

    return process_items


async def _events_by_item(
    reader: "Reader", run: Function, contexts: AsyncGenerator[Any, None]
) -> AsyncGenerator[Any, None]:
    steps = (context async for context in contexts if _item_of(reader) is not None)
    context = await anext(steps, None)

    async def one_item() -> AsyncGenerator[Any, None]:
        nonlocal context
        item = _item_of(reader)
        while context is not None and _item_of(reader) == item:
            yield context
            context = await anext(steps, None)

    index = 0
    while context is not None:
        async for event in run(one_item()):
            event.output_index = index
            yield event
        index += 1


def _item_of(reader: "Reader") -> int | str | None:
    """The output item that the current delta belongs to: a call's index, the reasoning or the text."""
    delta = reader.step.delta if reader.step else None
    if delta is not None and delta.tool_calls:
        return int(delta.tool_calls[0].index)
    return next((kind for kind in ("reasoning", "content") if getattr(delta, kind, None)), None)


@hook(
    f"{_OLD_RUNNER}.execute_model",
    takes=("scheduler_output",),
    uses=(f"{_BUDGETS}._state",),
    stage="thinking_budget",
    needed=lambda: is_loaded(_OLD_RUNNER) and find(_BUDGETS) is not None,
    loss=thinking_budget.LOSS,
)
def _lift_budgets(execute_model: Function) -> Function:
    """Here the thinking budget is one of the batch's logits processors."""
    budget_class = find(_BUDGETS)

    def lift(runner: Any, name: str) -> None:
        for processor in runner.input_batch.logitsprocs.all:
            if isinstance(processor, budget_class):
                processor._state.pop(runner.input_batch.req_id_to_index[name], None)

    return lift_after(execute_model, lift)
