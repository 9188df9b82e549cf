"""Tell the API server where the mask overrode the model, with the tokens that it happened at.

`worker/overrides.py` finds those places, and `api/overrides.py` turns them into offsets in the text.
"""

from __future__ import annotations

from functools import wraps
from typing import TYPE_CHECKING, NamedTuple

from hermes_xml.grammar.format.override import CloseReason
from hermes_xml.logits.closing_matcher import ClosingMatcher
from hermes_xml.server.engine.closing import closing_matcher_of
from hermes_xml.server.instructions import context_id, instructions_of
from hermes_xml.server.log import breaker
from hermes_xml.server.patch import Function, patch
from hermes_xml.server.symbols import SCHEDULER
from hermes_xml.server.worker.overrides import LOSS, OutputWithOverrides, Overrides

if TYPE_CHECKING:
    from vllm import SamplingParams
    from vllm.v1.core.sched.output import SchedulerOutput
    from vllm.v1.core.sched.scheduler import Scheduler
    from vllm.v1.engine import EngineCoreOutputs
    from vllm.v1.outputs import ModelRunnerOutput

IN_ENGINE = "overrides in the engine"
CARRIER_KEY = "hermes_xml_overrides"
"""In `EngineCoreOutput.kv_transfer_params`, the one field of every version that takes any data."""


@patch(
    f"{SCHEDULER}.update_from_output",
    takes=("scheduler_output", "model_runner_output"),
    uses=(f"{SCHEDULER}.requests", "vllm.v1.engine:EngineCoreOutput.kv_transfer_params"),
    stage="engine",
    provides=IN_ENGINE,
    vital=False,
    loss=LOSS,
)
def _send_overrides(update: Function) -> Function:
    @wraps(update)
    def update_from_output(
        scheduler: Scheduler,
        scheduler_output: SchedulerOutput,
        model_runner_output: ModelRunnerOutput,
        *args: object,
        **kwargs: object,
    ) -> object:
        # Before the update, which forgets a request that has finished.
        steps = breaker.run(_steps, scheduler, model_runner_output)
        by_client = update(scheduler, scheduler_output, model_runner_output, *args, **kwargs)
        if steps:
            breaker.run(_load, by_client, steps)
        return by_client

    return update_from_output


class StepReport(NamedTuple):
    """What the API server is told with one step's tokens. A position counts from the first of those."""

    context_id: str
    answers_choice: int | None
    was_watched: bool
    wanted: list[tuple[int, int | None]]
    """The position of each override, and the token that the model wanted there. None stands for a stop token."""
    forced: list[tuple[int, CloseReason]]


class _Step:
    """One request's share of a step."""

    def __init__(self, params: SamplingParams, overrides: Overrides | None, matcher: ClosingMatcher | None) -> None:
        self._params = params
        self._instructions = instructions = instructions_of(params)
        self._overrides = overrides if overrides and instructions.reports_overrides else {}
        self._confirms = overrides is not None and instructions.report == "every step"
        self._matcher = matcher
        self._start = matcher.length if matcher else 0

    def report(self, token_count: int) -> StepReport | None:
        forced = self._matcher.forced_tokens(self._start, token_count) if self._matcher else {}
        if not (forced or self._overrides or self._confirms):
            return None
        stops = self._params.all_stop_token_ids
        wanted = [(at, None if token in stops else token) for at, token in self._overrides.items() if at not in forced]
        choice = self._instructions.answers_choice
        return StepReport(context_id(self._params), choice, self._confirms, wanted, list(forced.items()))


def _steps(scheduler: Scheduler, output: ModelRunnerOutput) -> dict[str, _Step]:
    overrides = output.overrides if isinstance(output, OutputWithOverrides) else {}
    steps = {}
    for name in output.req_ids:
        request = scheduler.requests.get(name)
        if request is not None and instructions_of(request.sampling_params).report != "nothing":
            steps[name] = _Step(request.sampling_params, overrides.get(name), closing_matcher_of(request))
    return steps


def _load(by_client: dict[int, EngineCoreOutputs], steps: dict[str, _Step]) -> None:
    for outputs in by_client.values():
        for output in outputs.outputs:
            step = steps.get(output.request_id)
            if step and (report := step.report(len(output.new_token_ids))):
                output.kv_transfer_params = {**(output.kv_transfer_params or {}), CARRIER_KEY: tuple(report)}
