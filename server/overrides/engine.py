"""In the engine: send a worker's overrides to the API server, each with the tokens that it belongs to."""

from functools import wraps
from typing import Any

from hermes_xml.server.extra_args import context_id
from hermes_xml.server.overrides import CARRIER_KEY, LOSS, is_watched
from hermes_xml.server.overrides.breaker import breaker
from hermes_xml.server.overrides.output import OutputWithOverrides
from hermes_xml.server.patch import Function, patch
from hermes_xml.server.symbols import SCHEDULER


@patch(
    f"{SCHEDULER}.update_from_output",
    takes=("scheduler_output", "model_runner_output"),
    uses=(f"{SCHEDULER}.requests", "vllm.v1.engine:EngineCoreOutput.kv_transfer_params"),
    stage="overrides",
    vital=False,
    loss=LOSS,
)
def _send_overrides(update: Function) -> Function:
    @wraps(update)
    def update_from_output(
        scheduler: Any, scheduler_output: Any, model_runner_output: Any, *args: Any, **kwargs: Any
    ) -> Any:
        # Before the update, which forgets a request that has finished.
        payloads = breaker.run(_payloads, scheduler, model_runner_output)
        by_client = update(scheduler, scheduler_output, model_runner_output, *args, **kwargs)
        if payloads:
            breaker.run(_load, by_client, payloads)
        return by_client

    return update_from_output


def _payloads(scheduler: Any, step: Any) -> dict[str, Any]:
    """For each watched request: its context's id, and the token wanted at each position. A stop token is None."""
    if not isinstance(step, OutputWithOverrides):
        return {}
    payloads = {}
    for name, overrides in step.overrides.items():
        params = getattr(scheduler.requests.get(name), "sampling_params", None)
        if params is not None and is_watched(params):
            stops = params.all_stop_token_ids
            wanted = [(position, None if token in stops else token) for position, token in overrides.items()]
            payloads[name] = context_id(params), wanted
    return payloads


def _load(by_client: Any, payloads: dict[str, Any]) -> None:
    for outputs in by_client.values():
        for output in outputs.outputs:
            if payload := payloads.get(output.request_id):
                output.kv_transfer_params = {**(output.kv_transfer_params or {}), CARRIER_KEY: payload}
