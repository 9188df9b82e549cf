"""Correct vLLM's drafts in a server that asks for it, or refuse and say why. No other server's engine loads more.

The API server sends each request's signatures along. `engine/drafts.py` follows the request with a corrector, and
`worker/drafts.py` applies each correction on the device. docs/drafts.md says how to use it.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import wraps
from typing import TYPE_CHECKING, NamedTuple

from prometheus_client import Counter

from hermes_xml.protocol.xargs import read_switch
from hermes_xml.server.log import logger
from hermes_xml.server.patch import Function, patch
from hermes_xml.server.symbols import find

if TYPE_CHECKING:
    from vllm.config import VllmConfig
    from vllm.engine.arg_utils import EngineArgs
    from vllm.v1.core.sched.output import SchedulerOutput

METHOD = "hermes_xml"
SCHEDULER = "hermes_xml.server.engine.drafts.CorrectingScheduler"


OVER_MTP = "HERMES_XML_DRAFTS_OVER_MTP"

_REGISTER = "vllm.v1.worker.gpu.spec_decode.speculator_config:register_speculative_method"
_SUFFIX = "vllm.v1.worker.gpu.spec_decode.suffix.config:SuffixSpeculatorConfig"
_MTP = "vllm.v1.worker.gpu.spec_decode.mtp.config:MTPSpeculatorConfig"
_MTP_METHOD = "_hermes_xml_over_mtp"
_EXACT_REJECTION = ("standard", "block")
_REFUSAL = "hermes-xml cannot draft from the tools"

drafted_requests: Counter | None = None
"""Only a server that corrects drafts has this metric, which is how `hermes-xml bench` can tell."""


def register_method() -> None:
    if register := find(_REGISTER):
        register(METHOD, "hermes_xml.server.engine.drafts.SuffixConfig")
        register(_MTP_METHOD, "hermes_xml.server.engine.drafts.MtpConfig")


@patch(
    "vllm.engine.arg_utils:EngineArgs.create_engine_config",
    stage="plugin",
    vital=False,
    loss="drafts are not corrected from the tools",
)
def _configure_drafts(create_config: Function) -> Function:
    @wraps(create_config)
    def create_config_with_drafts(arguments: EngineArgs, *args: object, **kwargs: object) -> object:
        over_mtp = read_switch(OVER_MTP, os.environ.get(OVER_MTP) or "0")
        if not over_mtp and _method_in(arguments) != METHOD:
            return create_config(arguments, *args, **kwargs)
        if not (find(_REGISTER) and find(_SUFFIX)):  # Left to vLLM, the error would be a list of its own methods.
            raise ValueError(
                f"{_REFUSAL}: it takes vLLM 0.35, as this version's model runner has no drafter that we can correct. "
                f"Upgrade, or drop {OVER_MTP if over_mtp else 'the method ' + METHOD}."
            )
        config = create_config(arguments, *args, **kwargs)
        if obstacle := find_obstacle(config):
            raise ValueError(f"{_REFUSAL}: {obstacle}.")
        _turn_on(config)
        return config

    return create_config_with_drafts


def _method_in(arguments: EngineArgs) -> object:
    return getattr(arguments, "spec_method", None) or (arguments.speculative_config or {}).get("method")


def find_obstacle(config: VllmConfig) -> str | None:
    """What in a vLLM configuration stands in the way, and the remedy."""
    speculation, scheduling = config.speculative_config, config.scheduler_config
    if speculation is None or (speculation.custom_method or speculation.method) not in (METHOD, "mtp"):
        return f'{OVER_MTP} needs "method": "mtp" in --speculative-config; with no head, use "method": "{METHOD}"'
    if speculation.method == "mtp" and type(speculation.speculator_config) is not find(_MTP):
        return f"it corrects only an MTP head of one plain module, such as Qwen's. Drop {OVER_MTP}"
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


def _turn_on(config: VllmConfig) -> None:
    global drafted_requests
    config.scheduler_config.scheduler_cls = SCHEDULER
    if config.speculative_config.method == "mtp":
        config.speculative_config.custom_method = _MTP_METHOD
    description = "Requests whose drafts were corrected from their tools."
    drafted_requests = drafted_requests or Counter("hermes_xml_drafted_requests", description)
    logger.info(
        "hermes-xml: drafts from the tools are on, over vLLM's %s drafts. They take --tool-call-parser hermes_xml.",
        config.speculative_config.method,
    )


Tokens = tuple[int, ...]

_ATTRIBUTE = "hermes_xml_corrections"


class Correction(NamedTuple):
    """What the scheduler tells the worker of one request's markup, for it to correct the drafts.

    The scheduler prepares a step while the last one runs, so it does not know that step's tokens. It lists each way in
    which the markup can go on from the last token that it does know. The worker takes the one that fits:

        known   in flight            drafts
        `<`     `function` `=get`    `_time` `>` `\\n`
    """

    length: int
    """The request's length, prompt and output, as the scheduler knows it."""
    continuations: tuple[Tokens, ...]
    """Each way in which the markup can go on from there, the likeliest first."""
    min_match: int
    """So many tokens of one must match before its rest is certain. In a value, `</` may begin any tag."""

    def apply(self, tokens: Sequence[int], drafts: list[int]) -> list[int]:
        """The drafts for a request that has these tokens by now. They stay up to the first that no continuation has."""
        written = list(tokens[self.length :])
        matched = [_common_length(each, written + drafts) for each in self.continuations]
        if max(matched) < max(len(written), self.min_match):
            return drafts
        certain = self.continuations[matched.index(max(matched))][len(written) :][: len(drafts)]
        return [*certain, *drafts[len(certain) :]]


def _common_length(first: Sequence[int], second: Sequence[int]) -> int:
    same = [one == other for one, other in zip(first, second, strict=False)]
    return [*same, False].index(False)


def attach_corrections(scheduler_output: SchedulerOutput, corrections: dict[str, Correction]) -> None:
    """vLLM pickles its scheduler's output for a worker in another process, so an attribute travels with it."""
    setattr(scheduler_output, _ATTRIBUTE, corrections)


def corrections_in(scheduler_output: SchedulerOutput) -> dict[str, Correction]:
    return getattr(scheduler_output, _ATTRIBUTE, {})
