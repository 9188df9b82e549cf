"""The patches that every vLLM process gets. Each waits for a sign that the plugin is in use, and then loads more."""

from __future__ import annotations

from functools import cache, wraps
from importlib import import_module
from typing import TYPE_CHECKING

from hermes_xml.server import NAME
from hermes_xml.server.instructions import has_our_grammar, instructions_of, is_masked_from_first_token
from hermes_xml.server.log import logger
from hermes_xml.server.patch import Function, Stage, apply_patches, compat_modules, patch

if TYPE_CHECKING:
    from vllm import SamplingParams
    from vllm.v1.core.sched.output import SchedulerOutput
    from vllm.v1.engine import EngineCoreRequest

IN_WORKER = "activation in workers"


@patch(
    "vllm.parser:ParserManager.get_parser",
    takes=("tool_parser_name", "reasoning_parser_name"),
    stage="plugin",
    vital=True,
    loss="with --tool-call-parser hermes_xml, reasoning is not masked and calls inside it are lost",
)
def _start_in_api_server(get_parser: Function) -> Function:
    @wraps(get_parser)
    def get_unified_parser(
        manager: type,
        tool_parser_name: str | None = None,
        reasoning_parser_name: str | None = None,
        *args: object,
        **kwargs: object,
    ) -> object:
        composed = get_parser(manager, tool_parser_name, reasoning_parser_name, *args, **kwargs)
        if tool_parser_name != NAME or composed is None or composed.tool_parser_cls is None:
            return composed
        from hermes_xml.server.api.start_up import start

        return start(composed, reasoning_parser_name)

    return get_unified_parser


@patch(
    "vllm.v1.request:Request.from_engine_core_request",
    takes=("request",),
    uses=("vllm.v1.engine:EngineCoreRequest.reasoning_ended",),
    stage="plugin",
    vital=True,
    loss="reasoning may run unmasked and is not closed, and a thinking budget is ignored",
)
def _start_in_engine(make_request: Function) -> Function:
    @wraps(make_request)
    def from_engine_core_request(cls: type, request: EngineCoreRequest, *args: object, **kwargs: object) -> object:
        if has_our_grammar(request.sampling_params):
            _start("engine", "closing", "overrides")
        if is_masked_from_first_token(request.sampling_params):
            request.reasoning_ended = True  # or vLLM would hold the mask back until then
        return make_request(cls, request, *args, **kwargs)

    return from_engine_core_request


@patch(
    "vllm.v1.worker.worker_base:WorkerWrapperBase.execute_model",
    takes=("scheduler_output",),
    provides=IN_WORKER,
    stage="plugin",
    vital=True,
    loss="a thinking budget may force its closing tag into an argument, and overrides are not reported",
)
def _start_in_worker(execute: Function) -> Function:
    @wraps(execute)
    def execute_model(worker: object, scheduler_output: SchedulerOutput, *args: object, **kwargs: object) -> object:
        for request in scheduler_output.scheduled_new_reqs:
            instructions = instructions_of(request.sampling_params)
            if instructions.reports_overrides:
                _start("worker", "overrides")
            if instructions.watches_turn:
                _hide_budget_from_sampler(request.sampling_params)
        return execute(worker, scheduler_output, *args, **kwargs)

    return execute_model


def _hide_budget_from_sampler(params: SamplingParams) -> None:
    """vLLM's sampler would force `</think>` with no regard for a call, and again after a `<think>` in an argument.

    Only a worker can do this: a patched `SamplingParams.__post_init__` sets the budget anew in each process.
    """
    params.thinking_token_budget = None


@cache
def _start(stage: Stage, *names: str) -> None:
    """The engine and the workers are not told which parser the API server uses, so they wait for a request of ours."""
    try:
        modules = [import_module(f"{__package__}.{stage}.{name}") for name in names]
        apply_patches(stage, *modules, *compat_modules("engine"))
    except Exception as error:  # the engine must outlive a vLLM that we do not know
        logger.error("hermes-xml: the patches for %s could not be applied: %.300r", stage, error)
