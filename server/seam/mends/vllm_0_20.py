"""Mends for vLLM 0.20, whose routes do some of their parsing themselves, and know fewer shapes of request."""

import inspect
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import replace
from functools import wraps
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, get_args

from hermes_xml.server import thinking_budget
from hermes_xml.server.hook import Function, Hook, hook, is_provided
from hermes_xml.server.intake.body import Mended, Original
from hermes_xml.server.intake.conversation import as_note
from hermes_xml.server.intake.offer import Names
from hermes_xml.server.intake.routes import CHAT, MESSAGES, RESPONSES, Json, Route, objects_in, text_of
from hermes_xml.server.intake.tools import as_function, flat_name, members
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


# Mends to a request's JSON, before vLLM validates it.


def _body_mend(route: Route, needed: Callable[[], bool], loss: str) -> Callable[[Callable[[Mended], Mended]], Hook]:
    """Make a hook of a function that goes on from the mends which every version gets."""

    def as_hook(mend: Callable[[Mended], Mended]) -> Hook:
        @hook("hermes_xml.server.intake.body_hook:mend_for_vllm", needed=needed, loss=loss)
        def after_common_mends(common: Function) -> Function:
            @wraps(common)
            def mend_for_vllm(body_route: Route, *args: Any) -> Mended:
                mended: Mended = common(body_route, *args)
                return mend(mended) if body_route == route else mended

            return mend_for_vllm

        return after_common_mends

    return as_hook


def _drops_reasoning_content() -> bool:
    message = {"role": "assistant", "content": "", "reasoning_content": "Hm."}
    return "reasoning" not in protocol("ChatCompletionRequest")(messages=[message]).messages[0]


def _lacks_system_role() -> bool:
    message = find("vllm.entrypoints.anthropic.protocol:AnthropicMessage")
    return message is not None and "system" not in get_args(message.model_fields["role"].annotation)


def _requires_item_ids() -> bool:
    return find("vllm.entrypoints.openai.responses.protocol:ResponsesRequest.input_item_parsing") is None


def _lacks_namespaces() -> bool:
    return find("vllm.tool_parsers.utils:flat_namespace_tool_name") is None


@_body_mend(CHAT, _drops_reasoning_content, "earlier reasoning is missing from the prompt")
def _rename_reasoning(mended: Mended) -> Mended:
    """Most agents send their reasoning back as `reasoning_content`, which 0.20 drops."""

    def renamed(message: Json) -> Json:
        dropped = message.get("reasoning") is None and message.get("reasoning_content") is not None
        return {**message, "reasoning": message["reasoning_content"]} if dropped else message

    return replace(mended, body={**mended.body, "messages": [renamed(each) for each in mended.body["messages"]]})


@_body_mend(MESSAGES, _lacks_system_role, "Claude Code gets a 400")
def _restate_system_messages(mended: Mended) -> Mended:
    """0.20's /v1/messages knows only the roles of user and assistant."""
    messages: list[Json] = []
    awaits_reply = False
    for message in mended.body["messages"]:
        if message["role"] == "system":
            message = as_note(text_of(message["content"]), among_results=awaits_reply)
        else:
            kinds = [block.get("type") for block in objects_in(message["content"])]
            awaits_reply = "tool_use" in kinds or set(kinds) == {"tool_result"}
        messages.append(message)
    return replace(mended, body={**mended.body, "messages": messages})


@_body_mend(RESPONSES, _requires_item_ids, "a history with no item ids gets a 400")
def _complete_items(mended: Mended) -> Mended:
    """Clients send the model's items back without fields that 0.20 requires and does not use."""

    def completed(item: Json) -> Json:
        if item.get("type") == "reasoning":
            return {"id": "rs_0", **item}
        parts = objects_in(item.get("content"))
        if item.get("role") != "assistant" or [part.get("type") for part in parts] != ["output_text"]:
            return item
        content = [{"annotations": [], **parts[0]}]
        return {"type": "message", "id": "msg_0", "status": "completed", **item, "content": content}

    if not isinstance(mended.body["input"], list):
        return mended
    items = [completed(item) for item in mended.body["input"] if not _is_bare_reasoning(item)]
    return replace(mended, body={**mended.body, "input": items})


def _is_bare_reasoning(item: Json) -> bool:
    """LangChain sends reasoning back without its text, and 0.20 then takes the item for a message with no role."""
    return item.get("type") == "reasoning" and "content" not in item and not item.get("summary")


@_body_mend(RESPONSES, _lacks_namespaces, "the tools in a namespace cannot be called")
def _flatten_namespaces(mended: Mended) -> Mended:
    """0.20 shows a namespace to the model as one tool, and calls none of its members."""
    body = dict(mended.body)
    if isinstance(body["input"], list):
        body["input"] = [_with_flat_name(item) for item in body["input"]]
    declared = list(members(body.get("tools") or ()))
    inside = [member for member in declared if member.namespace]
    if not inside:
        return replace(mended, body=body)
    body["tools"] = [as_function(member) for member in declared]
    if isinstance(choice := body.get("tool_choice"), dict):
        body["tool_choice"] = _flat_choice(choice, Names(declared))
    originals = {member.name: Original(member.own_name, member.namespace, custom=False) for member in inside}
    return replace(mended, body=body, originals={**originals, **mended.originals})


def _with_flat_name(item: Json) -> Json:
    if item.get("type") != "function_call" or not item.get("namespace"):
        return item
    return {**item, "name": flat_name(item["namespace"], item["name"]), "namespace": None}


def _flat_choice(choice: Json, names: Names) -> Json:
    if choice["type"] == "allowed_tools":
        allowed = sorted(names.allowed(choice["tools"]))
        return {**choice, "tools": [{"type": "function", "name": name} for name in allowed]}
    return {**choice, "name": names.chosen(choice)} if choice["type"] == "function" else choice
