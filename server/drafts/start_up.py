"""Turn the drafts on in a server that asks for them, or refuse and say why. No other server loads more than this."""

import os
from functools import wraps
from typing import Any

from hermes_xml.protocol.xargs import read_switch
from hermes_xml.server.drafts import METHOD, SCHEDULER, has_no_head
from hermes_xml.server.log import logger
from hermes_xml.server.patch import Function, apply_patches, patch
from hermes_xml.server.symbols import find

OVER_MTP = "HERMES_XML_DRAFTS_OVER_MTP"

_REGISTER = "vllm.v1.worker.gpu.spec_decode.speculator_config:register_speculative_method"
_WAIT = "vllm.v1.core.sched.async_scheduler:AsyncScheduler.should_schedule"
_EXACT_REJECTION = ("standard", "block")
_REFUSAL = "hermes-xml cannot draft from the tools"


def register_method() -> None:
    if register := find(_REGISTER):
        register(METHOD, "hermes_xml.server.drafts.method.MethodConfig")


@patch(
    "vllm.engine.arg_utils:EngineArgs.create_engine_config",
    stage="plugin",
    vital=False,
    loss="no drafts are made from the tools",
)
def _configure_drafts(create_config: Function) -> Function:
    @wraps(create_config)
    def create_config_with_drafts(arguments: Any, *args: Any, **kwargs: Any) -> Any:
        over_mtp = read_switch(OVER_MTP, os.environ.get(OVER_MTP) or "0")
        if not over_mtp and _method_in(arguments) != METHOD:
            return create_config(arguments, *args, **kwargs)
        if not (find(_REGISTER) and find(_WAIT)):  # Left to vLLM, the error would be a list of its own methods.
            raise ValueError(
                f"{_REFUSAL}: it takes vLLM 0.35, as this version's scheduler cannot wait for a step and attach "
                f"drafts to the next. Upgrade, or drop {OVER_MTP if over_mtp else 'the method ' + METHOD}."
            )
        config = create_config(arguments, *args, **kwargs)
        if obstacle := find_obstacle(config):
            raise ValueError(f"{_REFUSAL}: {obstacle}.")
        _turn_on(config)
        return config

    return create_config_with_drafts


def _method_in(arguments: Any) -> object:
    return getattr(arguments, "spec_method", None) or (arguments.speculative_config or {}).get("method")


def find_obstacle(config: Any) -> str | None:
    """What in a vLLM configuration stands in the way, and the remedy."""
    speculation, scheduling = config.speculative_config, config.scheduler_config
    if not has_no_head(config) and getattr(speculation, "method", None) != "mtp":
        return f'{OVER_MTP} needs "method": "mtp" in --speculative-config; with no head, use "method": "{METHOD}"'
    if speculation.draft_sample_method != "greedy":
        return (
            f"with {speculation.draft_sample_method} draft sampling, vLLM would judge our drafts by the odds of a "
            'draft model, which would bias the output. Leave "draft_sample_method" out'
        )
    if speculation.rejection_sample_method not in _EXACT_REJECTION:
        return (
            f"{speculation.rejection_sample_method} rejection sampling accepts drafts that the model would not have "
            'written. Leave "rejection_sample_method" out'
        )
    if not scheduling.async_scheduling:
        return "it takes async scheduling, which is off. Use --async-scheduling"
    if config.parallel_config.pipeline_parallel_size > 1:
        return "it does not work with pipeline parallelism. Use tensor parallelism"
    if scheduling.scheduler_cls not in (None, SCHEDULER):
        return f"it has a scheduler of its own, and this server asks for {scheduling.scheduler_cls}"
    return None


def _turn_on(config: Any) -> None:
    from hermes_xml.server.drafts import sending

    config.scheduler_config.scheduler_cls = SCHEDULER  # The engine and the workers learn of it from this.
    apply_patches("api", sending)
    logger.info("hermes-xml: drafts from the tools are on%s.", "" if has_no_head(config) else ", over MTP's own")


@patch(
    "vllm.v1.worker.worker_base:WorkerWrapperBase.init_device",
    stage="plugin",
    needed=lambda: find(_REGISTER) is not None,
    vital=False,
    loss="drafts from the tools never reach the model",
)
def _prepare_worker(init_device: Function) -> Function:
    @wraps(init_device)
    def init_device_for_drafts(wrapper: Any, *args: Any, **kwargs: Any) -> Any:
        result = init_device(wrapper, *args, **kwargs)
        has_runner = hasattr(wrapper.worker, "model_runner")  # Our CPU platform's worker reads the offers itself.
        if wrapper.vllm_config.scheduler_config.scheduler_cls == SCHEDULER and has_runner:
            from hermes_xml.server.drafts import device

            apply_patches("worker", device)
        return result

    return init_device_for_drafts
