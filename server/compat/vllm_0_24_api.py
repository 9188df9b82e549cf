"""For the routes of vLLM 0.24 and before, which do some parsing themselves, or know fewer shapes of request."""

from collections.abc import AsyncGenerator, Sequence
from functools import wraps
from types import SimpleNamespace
from typing import Any, get_args

from vllm import SamplingParams

from hermes_xml.protocol.rewrites.instructions import carried
from hermes_xml.protocol.rewrites.table import Rewrite
from hermes_xml.protocol.rewrites.target import EFFORTS, Target
from hermes_xml.protocol.rewrites.walk import map_entries
from hermes_xml.protocol.routes import CHAT, MESSAGES, RESPONSES, Json, objects_in
from hermes_xml.protocol.tools import Names, as_function, flat_name, members
from hermes_xml.server.api.context import context_of
from hermes_xml.server.patch import Function, is_patched, patch
from hermes_xml.server.symbols import CHAT_ROUTE, RESPONSES_ROUTE, api_class, find
from hermes_xml.server.vllm_types import Request

_CHAT_REPLY = f"{CHAT_ROUTE}.chat_completion_full_generator"
_REPLY_PARAMETERS = (
    "result_generator",
    "request_id",
    "model_name",
    "conversation",
    "tokenizer",
    "request_metadata",
    "reasoning_parser",
)
_RESPONSE_ITEMS = "vllm.parser:DelegatingParser.extract_response_outputs"
_SPLIT_DELTA = "vllm.entrypoints.openai.responses.streaming_events:split_delta"


def _lacks_parse() -> bool:
    return find("vllm.parser:DelegatingParser.parse") is None


@patch(
    _CHAT_REPLY,
    takes=("request", *_REPLY_PARAMETERS),
    needed=lambda: is_patched("relay") and _lacks_parse(),
    vital=True,
    loss="a whole chat reply loses calls inside reasoning, and a named call that was cut fails",
)
def _parse_in_one_pass(reply: Function) -> Function:
    """A whole chat reply is parsed without the composed parser. So let vLLM parse nothing, and do it afterwards."""

    @wraps(reply)
    async def parsed_reply(route: Any, request: Request, *args: object, **kwargs: object) -> object:
        context = context_of(request)
        if context is None:
            return await reply(route, request, *args, **kwargs)
        arguments = {**dict(zip(_REPLY_PARAMETERS, args, strict=False)), **kwargs}
        reasoning_parser = arguments.pop("reasoning_parser", None)
        response = await reply(route, request.model_copy(update={"tool_choice": "none"}), **arguments)
        parser = route.parser_cls(arguments["tokenizer"], request.tools)
        parser.reasoning_parser = reasoning_parser  # this one knows the template's arguments
        for choice, ending in zip(getattr(response, "choices", ()), context.endings, strict=False):
            message = choice.message
            echo = message.content.removesuffix(ending.text)
            message.reasoning, content, calls = parser.parse(ending.text, request)
            message.content = echo + (content or "") or None
            calls = calls[:1] if request.parallel_tool_calls is False else calls
            message.tool_calls = [api_class("ToolCall")(id=function.id, function=function) for function in calls]
        return response

    return parsed_reply


@patch(
    _RESPONSE_ITEMS,
    takes=("model_output", "model_output_token_ids", "request"),
    uses=("vllm.parser:DelegatingParser._parse_tool_calls",),
    needed=lambda: find(_RESPONSE_ITEMS) is not None,
    vital=True,
    loss="/v1/responses loses calls inside reasoning, and forced ones",
)
def _make_items_from_one_pass(extract: Function) -> Function:
    """/v1/responses asks the parser for output items, and would read a forced call as JSON."""

    @wraps(extract)
    def extract_items(
        parser: Any, *, model_output: str, model_output_token_ids: Sequence[int], request: Request, **kwargs: object
    ) -> object:
        if hasattr(parser, "planner") and parser.planner.wants(request):
            reasoning, content, calls = parser.parse(model_output, request, True, model_output_token_ids)
            parser = SimpleNamespace(
                extract_reasoning=lambda *_: (reasoning, content), _parse_tool_calls=lambda **_: (calls, content)
            )
        return extract(
            parser, model_output=model_output, model_output_token_ids=model_output_token_ids, request=request, **kwargs
        )

    return extract_items


@patch(
    f"{RESPONSES_ROUTE}._process_simple_streaming_events",
    takes=("request", "sampling_params", "result_generator"),
    needed=lambda: is_patched("relay") and find(_SPLIT_DELTA) is None,
    vital=True,
    loss="a /v1/responses stream that mixes text and calls is malformed",
)
def _stream_item_by_item(process: Function) -> Function:
    """/v1/responses streams one output item well and a change of item badly, so run it once for each."""

    @wraps(process)
    def process_items(route: Any, request: Request, params: SamplingParams, results: Any, *args: object) -> object:
        def run(some_results: object) -> object:
            return process(route, request, params, some_results, *args)

        context = context_of(request)
        if context is None or not context.plan.sees_reasoning:
            return run(results)
        return _events_by_item(run, results)

    return process_items


async def _events_by_item(run: Function, results: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
    steps = (result async for result in results if _item_of(result) is not None)
    result = await anext(steps, None)

    async def one_item() -> AsyncGenerator[Any, None]:
        nonlocal result
        item = _item_of(result)
        while result is not None and _item_of(result) == item:
            yield result
            result = await anext(steps, None)

    index = 0
    while result is not None:
        async for event in run(one_item()):
            event.output_index = index
            yield event
        index += 1


def _item_of(result: Any) -> int | str | None:
    """The output item that a `DeltaText`'s delta belongs to: a call's index, the reasoning or the text."""
    delta = result.last_output.outputs[0].text.delta
    if delta is not None and delta.tool_calls:
        return int(delta.tool_calls[0].index)
    return next((kind for kind in ("reasoning", "content") if getattr(delta, kind, None)), None)


# Rewrites of a request's JSON, before vLLM validates it.


def _lacks_system_role() -> bool:
    message = find("vllm.entrypoints.anthropic.protocol:AnthropicMessage")
    return message is not None and "system" not in get_args(message.model_fields["role"].annotation)


def _requires_item_ids() -> bool:
    return find("vllm.entrypoints.openai.responses.protocol:ResponsesRequest.input_item_parsing") is None


def _lacks_namespaces() -> bool:
    return find("vllm.tool_parsers.utils:flat_namespace_tool_name") is None


def _lacks_efforts() -> bool:
    return "xhigh" not in str(api_class("ChatCompletionRequest").model_fields["reasoning_effort"].annotation)


def _with_effort_as_option(body: Json, _: Target) -> Json:
    effort = body.get("reasoning_effort")
    if effort not in EFFORTS or effort in ("none", "low", "medium", "high"):
        return body
    options = {**(body.get("chat_template_kwargs") or {}), "reasoning_effort": effort}
    return {**body, "reasoning_effort": None, "chat_template_kwargs": options}


def _with_items_completed(body: Json, _: Target) -> Json:
    def completed(item: Json) -> Json:
        if item.get("type") == "reasoning":
            return {"id": "rs_0", "summary": [], **item}
        parts = objects_in(item.get("content"))
        if item.get("role") != "assistant" or [part.get("type") for part in parts] != ["output_text"]:
            return item
        content = [{"annotations": [], **parts[0]}]
        return {"type": "message", "id": "msg_0", "status": "completed", **item, "content": content}

    if not isinstance(body["input"], list):
        return body
    return {**body, "input": [completed(item) for item in body["input"] if not _is_bare_reasoning(item)]}


def _is_bare_reasoning(item: Json) -> bool:
    """LangChain sends reasoning back without its text, and 0.20 then takes the item for a message with no role."""
    return item.get("type") == "reasoning" and "content" not in item and not item.get("summary")


def _with_flat_namespaces(body: Json, _: Target) -> Json:
    body = map_entries(body, _with_flat_name)
    declared = list(members(body.get("tools") or ()))
    if not any(member.namespace for member in declared):
        return body
    body = {**body, "tools": [as_function(member) for member in declared]}
    if isinstance(choice := body.get("tool_choice"), dict):
        body["tool_choice"] = _flat_choice(choice, Names(declared))
    return body


def _with_flat_name(item: Json) -> Json:
    if item.get("type") != "function_call" or not item.get("namespace"):
        return item
    return {**item, "name": flat_name(item["namespace"], item["name"]), "namespace": None}


def _flat_choice(choice: Json, names: Names) -> Json:
    if choice["type"] == "allowed_tools":
        allowed = sorted(names.allowed(choice["tools"]))
        return {**choice, "tools": [{"type": "function", "name": name} for name in allowed]}
    return {**choice, "name": names.chosen(choice)} if choice["type"] == "function" else choice


# Rows that follow those of the main table, each with the test for whether this vLLM needs it.
BODY_REWRITES = (
    (
        _lacks_efforts,
        Rewrite(
            "newer_effort",
            _with_effort_as_option,
            "0.20 refuses the newer efforts, so they reach the template as an option",
            (CHAT,),
        ),
    ),
    (
        _lacks_system_role,
        Rewrite(
            "system_role",
            lambda body, _: {**body, "messages": carried(body["messages"])},
            "0.20 knows only the roles of user and assistant here, so a system message is carried past it",
            (MESSAGES,),
            only_ours=False,
        ),
    ),
    (
        _requires_item_ids,
        Rewrite(
            "item_ids",
            _with_items_completed,
            "0.20 requires fields of the model's items that it does not use, so they are filled in",
            (RESPONSES,),
            only_ours=False,
        ),
    ),
    (
        _lacks_namespaces,
        Rewrite(
            "namespaces",
            _with_flat_namespaces,
            "0.20 shows a namespace as one tool and calls none of its members, so they become functions",
            (RESPONSES,),
            only_ours=False,
        ),
    ),
)
