"""Masked and parsed tool calls from `vllm.LLM`, by the code that serves a chat request."""

import asyncio
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import Any

from vllm import LLM, RequestOutput, SamplingParams

from hermes_xml.logits.requirement import require_xgrammar
from hermes_xml.parsing import Reply
from hermes_xml.protocol.options import Options
from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.routes import Json
from hermes_xml.server import activation
from hermes_xml.server.api import generate
from hermes_xml.server.api.body import rewritten_body
from hermes_xml.server.api.errors import status_for
from hermes_xml.server.api.preprocess import render_and_constrain
from hermes_xml.server.api.prompt import make_prompt
from hermes_xml.server.api.template_settings import renderers_settings
from hermes_xml.server.api.variables import warn_of_unknown_variables
from hermes_xml.server.context import RequestContext
from hermes_xml.server.drafts.sending import send_signatures
from hermes_xml.server.overrides import LOSS
from hermes_xml.server.overrides import api as overrides_api
from hermes_xml.server.overrides import engine as overrides_engine
from hermes_xml.server.overrides.requirement import are_overrides_reported
from hermes_xml.server.patch import apply_patches, is_patched, require_vital_patches
from hermes_xml.server.request.planner import Planner
from hermes_xml.server.symbols import api_class

__all__ = ["ChatReply", "chat"]


@dataclass(frozen=True, kw_only=True)
class ChatReply(Reply):
    """One choice, parsed."""

    output: Any
    """vLLM's `CompletionOutput`, with the raw `text`, the `token_ids` and the `finish_reason`."""


def chat(
    llm: LLM,
    conversations: Sequence[Sequence[Json]],
    tools: Sequence[Json],
    sampling_params: SamplingParams | None = None,
    *,
    tool_choice: str | Json = "auto",
    parallel_tool_calls: bool = True,
    chat_template: str | None = None,
    chat_template_kwargs: Mapping[str, Any] | None = None,
    use_tqdm: bool = True,
) -> list[ChatReply]:
    """A reply to each conversation, in their order; with `n`, that many to each.

    Settings come from the environment, and from `sampling_params.extra_args` as a request's do from `vllm_xargs`.
    What a server would refuse raises ValueError, before anything is generated.
    """
    _apply_patches()
    warn_of_unknown_variables()
    params = sampling_params or _default_params(llm)
    default_options = renderers_settings(llm.renderer).get("default_template_kwargs") or {}
    fields = {
        "tools": list(tools),
        "tool_choice": tool_choice,
        "parallel_tool_calls": parallel_tool_calls,
        "chat_template_kwargs": {**default_options, **(chat_template_kwargs or {})},
        "vllm_xargs": params.extra_args,
        "structured_outputs": params.structured_outputs,
        "ignore_eos": params.ignore_eos,
    }
    template = chat_template or llm.chat_template
    planner = Planner(Options.from_environment(), "plugin")

    async def prepare_all() -> list[_Prepared]:
        prepared = []
        for number, messages in enumerate(conversations):
            try:
                prepared.append(await _prepare(llm, planner, _request(messages, fields), params, template))
            except Exception as error:  # vLLM's own errors for a bad request are no ValueError
                if status_for(error) != HTTPStatus.BAD_REQUEST:
                    raise
                raise ValueError(f"conversation {number}: {error}") from error
        return prepared

    with ThreadPoolExecutor(1) as thread:  # A notebook's own thread has an event loop already.
        prepared = thread.submit(asyncio.run, prepare_all()).result()
    prompts = (each.prompt for each in prepared)
    results = llm._render_and_run_requests(
        prompts, [each.params for each in prepared], RequestOutput, use_tqdm=use_tqdm
    )
    return [
        _read(each.context, output) for each, result in zip(prepared, results, strict=True) for output in result.outputs
    ]


@dataclass(frozen=True)
class _Prepared:
    context: RequestContext
    prompt: Any
    params: SamplingParams


def _apply_patches() -> None:
    require_xgrammar()
    apply_patches("engine", overrides_engine)  # to see that it fits
    apply_patches("api", overrides_api, generate)
    require_vital_patches()
    if not is_patched(activation.IN_WORKER):
        raise RuntimeError("vLLM has not loaded the plugin hermes_xml: add it to VLLM_PLUGINS, or unset that")
    if not are_overrides_reported():
        raise RuntimeError(f"on this vLLM, {LOSS}")


def _default_params(llm: LLM) -> SamplingParams:
    """As on a server, a reply may fill the context. vLLM's own default offline is 16 tokens."""
    return SamplingParams.from_optional(**{"max_tokens": None, **llm.model_config.get_diff_sampling_param()})


def _request(messages: Sequence[Json], fields: Json) -> Any:
    if isinstance(messages, Mapping | str):
        raise ValueError("each conversation must be a list of messages; give one as [messages]")
    body = rewritten_body({"model": "", "messages": list(messages), **fields}, Target()).body
    return api_class("ChatCompletionRequest")(**body)


async def _prepare(llm: LLM, planner: Planner, request: Any, params: SamplingParams, template: str | None) -> _Prepared:
    async def render_by_vllm(messages: list[Any], arguments: Json) -> Any:
        prompt = llm._preprocess_chat_one(
            messages,
            chat_template=arguments["default_template"],
            chat_template_kwargs=arguments.get("default_template_kwargs") or request.chat_template_kwargs,
            tools=arguments["tool_dicts"],
        )
        return messages, [prompt]

    context = RequestContext(planner.plan(request))
    context.begin(context.plan.request_id, params.max_tokens)
    arguments = {"default_template": template, "tool_dicts": [tool.model_dump() for tool in request.tools]}
    render = partial(make_prompt, render_by_vllm, llm, request, request.messages, arguments)
    _, (prompt,) = await render_and_constrain(request, context, render, llm.renderer)
    return _Prepared(context, prompt, _masked(params, request, context))


def _masked(given: SamplingParams, request: Any, context: RequestContext) -> SamplingParams:
    params = given.clone()
    params.structured_outputs, params.extra_args = request.structured_outputs, request.vllm_xargs
    for field in request.model_fields_set & {"skip_special_tokens", "spaces_between_special_tokens"}:
        setattr(params, field, getattr(request, field))  # where the format's tags are special tokens
    generate.instruct_engine(params, context.plan)
    send_signatures(params, context.plan)
    return params


def _read(context: RequestContext, output: Any) -> ChatReply:
    context.note(output)
    return ChatReply(**vars(context.read_whole(output.text, looks_cut=False).reply), output=output)
