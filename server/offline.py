"""Masked and parsed tool calls from `vllm.LLM`, by the code that serves a chat request."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar

from vllm import LLM, CompletionOutput, RequestOutput, SamplingParams
from vllm.lora.request import LoRARequest

from hermes_xml.logits.loops import PROSE_WINDOW, RUN, LoopDetector
from hermes_xml.logits.requirement import require_xgrammar
from hermes_xml.parsing import Reply
from hermes_xml.protocol.options import Options
from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.routes import Json
from hermes_xml.server import NAME, activation
from hermes_xml.server.api import generate, overrides
from hermes_xml.server.api.chat_template import renderers_settings, require_usable_template
from hermes_xml.server.api.context import RequestContext
from hermes_xml.server.api.formatted_answer import FirstPass, SecondPass
from hermes_xml.server.api.generate import send_signatures
from hermes_xml.server.api.http import rewritten_body, status_for
from hermes_xml.server.api.overrides import are_overrides_reported
from hermes_xml.server.api.plan import Planner
from hermes_xml.server.api.preprocess import render_and_constrain
from hermes_xml.server.api.prompt import make_prompt
from hermes_xml.server.api.start_up import warn_of_unknown_variables
from hermes_xml.server.engine import overrides as engine_overrides
from hermes_xml.server.instructions import instruct
from hermes_xml.server.patch import apply_patches, is_patched, require_vital_patches
from hermes_xml.server.symbols import api_class
from hermes_xml.server.vllm_types import Rendered, Request
from hermes_xml.server.vocabulary import vocabulary_of
from hermes_xml.server.worker.overrides import LOSS

__all__ = ["ChatReply", "chat"]

Value = TypeVar("Value")


@dataclass(frozen=True, kw_only=True)
class ChatReply(Reply):
    """One choice, parsed."""

    conversation_index: int
    prompt_token_ids: list[int]
    """The prompt as the model read it, after our rewrites."""
    output: CompletionOutput
    """vLLM's own, with the raw `text`, the `token_ids` and the `finish_reason`."""
    forced_token_indices: list[int] | None
    """Which of `output.token_ids` the mask chose in the model's place. None if that could not be seen."""
    is_cut: bool
    """Something other than the model's own stop token ended it."""

    @property
    def is_clean(self) -> bool:
        """The model wrote all of this by itself, finished, and its calls fit with no repair."""
        is_faultless = self.forced_token_indices == [] and not (self.problems or self.refused)
        return is_faultless and not self.is_cut and not _has_loop(self.output.token_ids)


def _has_loop(tokens: Sequence[int]) -> bool:
    """With no mask, nothing ends a loop, and the model may leave it by itself."""
    detector = LoopDetector(PROSE_WINDOW)
    return any(detector.loops_with(start, tokens[start : start + RUN]) for start in range(0, len(tokens), RUN))


def chat(
    llm: LLM,
    conversations: Sequence[Sequence[Json]],
    tools: Sequence[Json] | Sequence[Sequence[Json] | None] | None = None,
    sampling_params: SamplingParams | Sequence[SamplingParams] | None = None,
    *,
    lora_request: LoRARequest | Sequence[LoRARequest | None] | None = None,
    priority: int | Sequence[int] = 0,
    tool_choice: str | Json = "auto",
    parallel_tool_calls: bool = True,
    chat_template: str | None = None,
    chat_template_kwargs: Mapping[str, object] | None = None,
    use_tqdm: bool = True,
    **rendering: object,
) -> list[ChatReply]:
    """A reply to each conversation, in their order; with `n`, that many to each.

    `tools`, `sampling_params`, `lora_request` and `priority` are each one for all, or a list with one for each.
    `rendering` takes the other keywords of `LLM.chat`, such as `continue_final_message`.
    Settings come from the environment, and from `sampling_params.extra_args` as a request's do from `vllm_xargs`.
    What a server would refuse raises ValueError, before anything is generated.
    """
    _apply_patches()
    warn_of_unknown_variables()
    if any(isinstance(messages, Mapping | str) for messages in conversations):
        raise ValueError("each conversation must be a list of messages; give one as [messages]")
    count = len(conversations)
    toolsets = _tools_for_each(tools, count)
    all_params = _for_each("sampling_params", sampling_params or _default_params(llm), count)
    loras, priorities = _for_each("lora_request", lora_request, count), _for_each("priority", priority, count)
    batch = _Batch(llm, chat_template, chat_template_kwargs, tool_choice, parallel_tool_calls, rendering)

    with ThreadPoolExecutor(1) as thread:  # A notebook's own thread has an event loop already.
        prepared = thread.submit(asyncio.run, batch.prepare(conversations, toolsets, all_params)).result()
    results = _Generator(llm, loras, priorities, use_tqdm).generate(prepared)
    return [
        _read(index, prepared[index].context, result, output)
        for index, result in enumerate(results)
        for output in result.outputs
    ]


def _apply_patches() -> None:
    require_xgrammar()
    apply_patches("engine", engine_overrides)  # to see that it fits
    apply_patches("api", overrides, generate)
    require_vital_patches()
    if not is_patched(activation.IN_WORKER):
        raise RuntimeError("vLLM has not loaded the plugin hermes_xml: add it to VLLM_PLUGINS, or unset that")
    if not are_overrides_reported():
        raise RuntimeError(f"on this vLLM, {LOSS}")


@contextmanager
def _naming_conversation(index: Callable[[], int]) -> Iterator[None]:
    """vLLM's own errors for a bad request are no ValueError."""
    try:
        yield
    except Exception as error:
        if isinstance(error, TypeError) or status_for(error) != HTTPStatus.BAD_REQUEST:
            raise
        raise ValueError(f"conversation {index()}: {error}") from error


def _for_each(name: str, given: Value | Sequence[Value], count: int) -> Sequence[Value]:
    values = given if isinstance(given, Sequence) else [given] * count
    if len(values) != count:
        raise ValueError(f"{name} has {len(values)} entries for {count} conversations: give one for each, or no list")
    return values


def _tools_for_each(tools: Sequence[object] | None, count: int) -> Sequence[object]:
    if tools is None or all(isinstance(tool, Mapping) for tool in tools):
        return [tools] * count
    return _for_each("tools", tools, count)


def _without_nulls(message: Json) -> Json:
    """A row of a dataset has each field that any other row has, as None."""
    return {name: value for name, value in message.items() if value is not None or name == "content"}


def _as_chat_tool(tool: Json) -> Json:
    """`LLM.chat` takes a bare function too."""
    return {"type": "function", "function": tool} if "parameters" in tool else tool


def _default_params(llm: LLM) -> SamplingParams:
    """As on a server, a reply may fill the context. vLLM's own default offline is 16 tokens."""
    return SamplingParams.from_optional(**{"max_tokens": None, **llm.model_config.get_diff_sampling_param()})


class _Prepared(NamedTuple):
    context: RequestContext
    prompt: Json
    params: SamplingParams


class _Batch:
    """Takes each conversation through the steps of a chat request, up to the engine."""

    def __init__(
        self,
        llm: LLM,
        template: str | None,
        template_options: Mapping[str, object] | None,
        tool_choice: str | Json,
        parallel_tool_calls: bool,
        rendering: Json,
    ) -> None:
        self._llm, self._rendering = llm, rendering
        self._template = template or llm.chat_template
        default_options = renderers_settings(llm.renderer).get("default_template_kwargs") or {}
        self._template_options = {**default_options, **(template_options or {})}
        self._tool_choice, self._parallel_tool_calls = tool_choice, parallel_tool_calls
        self._planner = Planner(Options.from_environment(), "plugin")
        self._template_checks: set[bool] = set()
        """Whether the template has been checked for a masked request, and for another."""

    async def prepare(
        self, conversations: Sequence[Sequence[Json]], toolsets: Sequence[Any], all_params: Sequence[SamplingParams]
    ) -> list[_Prepared]:
        prepared: list[_Prepared] = []
        with _naming_conversation(lambda: len(prepared)):
            for messages, tools, params in zip(conversations, toolsets, all_params, strict=True):
                prepared.append(await self._prepare_one(self._request(messages, tools, params), params))
        return prepared

    def _request(self, messages: Sequence[Json], tools: Sequence[Json] | None, params: SamplingParams) -> Request:
        body: Json = {
            "model": "",
            "messages": list(map(_without_nulls, messages)),
            "parallel_tool_calls": self._parallel_tool_calls,
            "chat_template_kwargs": self._template_options,
            "vllm_xargs": {key: value for key, value in (params.extra_args or {}).items() if key.startswith(NAME)},
            "truncate_prompt_tokens": (self._rendering.get("tokenization_kwargs") or {}).get("truncate_prompt_tokens"),
            "structured_outputs": params.structured_outputs,
            "ignore_eos": params.ignore_eos,
            "return_token_ids": True,
        }
        if tools:
            body["tools"] = list(map(_as_chat_tool, tools))
        if self._tool_choice != "auto":
            body["tool_choice"] = self._tool_choice
        request: Request = api_class("ChatCompletionRequest")(**rewritten_body(body, Target()).body)
        return request

    async def _prepare_one(self, request: Request, params: SamplingParams) -> _Prepared:
        llm = self._llm

        async def render_by_vllm(messages: list[Json], arguments: Json) -> Rendered:
            prompt = llm._preprocess_chat_one(
                messages,
                chat_template=arguments["default_template"],
                chat_template_kwargs=arguments.get("default_template_kwargs") or request.chat_template_kwargs,
                tools=arguments["tool_dicts"],
                **self._rendering,
            )
            return messages, [prompt]

        context = RequestContext(replace(self._planner.plan(request), is_offline=True))
        if context.plan.toolset and context.plan.masked not in self._template_checks:
            require_usable_template(llm.renderer, self._template, self._template_options, context.plan.masked)
            self._template_checks.add(context.plan.masked)
        tool_dicts = [tool.model_dump() for tool in request.tools] if request.tools else None
        arguments = {"default_template": self._template, "tool_dicts": tool_dicts}
        render = partial(make_prompt, render_by_vllm, llm, request, request.messages, arguments)
        _, (prompt,) = await render_and_constrain(request, context, render, llm.renderer)
        room = llm.model_config.max_model_len - len(prompt["prompt_token_ids"])
        params = _masked(params, request, context, room)
        context.begin(context.plan.request_id, params, vocabulary_of(llm.get_tokenizer()).markers)
        return _Prepared(context, prompt, params)


@dataclass(frozen=True)
class _Generator:
    """Runs a prepared batch in the engine. It has an adapter and a priority for each conversation."""

    llm: LLM
    loras: Sequence[LoRARequest | None]
    priorities: Sequence[int]
    use_tqdm: bool

    def generate(self, prepared: Sequence[_Prepared]) -> list[RequestOutput]:
        """A result for each conversation, with the answers of its second passes."""
        results = self._run(list(enumerate(prepared)))
        second_passes: list[tuple[int, SecondPass]] = []
        for index, (each, result) in enumerate(zip(prepared, results, strict=True)):
            if each.context.plan.answer_format:
                first_pass = FirstPass(each.context, each.prompt, each.params, self.llm.get_tokenizer())
                first_pass.note(result)
                second_passes += [(index, second) for second in first_pass.second_passes]
        if second_passes:
            for (index, second), answer in zip(second_passes, self._run(second_passes), strict=True):
                second.add_to(results[index], answer)
        return results

    def _run(self, requests: Sequence[tuple[int, _Prepared | SecondPass]]) -> list[RequestOutput]:
        """Each request comes with its conversation's index."""
        current = 0

        def prompts() -> Iterator[Json]:
            nonlocal current
            for current, request in requests:  # noqa: B007
                yield request.prompt

        with _naming_conversation(lambda: current):  # vLLM checks each one's parameters as it takes the prompt
            results: list[RequestOutput] = self.llm._render_and_run_requests(
                prompts(),
                [request.params for _, request in requests],
                RequestOutput,
                lora_requests=[self.loras[index] for index, _ in requests],
                priorities=[self.priorities[index] for index, _ in requests],
                use_tqdm=self.use_tqdm,
            )
        return results


def _masked(given: SamplingParams, request: Request, context: RequestContext, room: int) -> SamplingParams:
    params = given.clone()
    params.max_tokens = max(1, min(params.max_tokens or room, room))
    params.min_tokens = min(params.min_tokens, params.max_tokens)
    params.detokenize = True  # The parser reads text.
    params.structured_outputs = request.structured_outputs
    params.extra_args = (params.extra_args or {}) | (request.vllm_xargs or {})
    for field in request.model_fields_set & {"skip_special_tokens", "spaces_between_special_tokens"}:
        setattr(params, field, getattr(request, field))  # where the format's tags are special tokens
    generate.instruct_engine(params, context.plan)
    send_signatures(params, context.plan)
    if params.thinking_token_budget is not None:
        instruct(params, thinking_budget=params.thinking_token_budget)
        params.thinking_token_budget = None
    return params


def _read(index: int, context: RequestContext, result: RequestOutput, output: CompletionOutput) -> ChatReply:
    context.note(output)
    turn = context.read_whole(output.text, looks_cut=False)
    return ChatReply(
        **vars(turn.reply),
        conversation_index=index,
        prompt_token_ids=list(result.prompt_token_ids),
        output=output,
        forced_token_indices=turn.forced_token_indices,
        is_cut=turn.ending.cut,
    )
