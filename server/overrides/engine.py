"""In the engine: send a worker's marks to the API server, each with the tokens that it belongs to."""

from functools import wraps
from typing import Any

from hermes_xml.server.hook import Function, hook
from hermes_xml.server.overrides import CARRIER_KEY, LOSS, is_watched
from hermes_xml.server.overrides.fuse import fuse
from hermes_xml.server.overrides.marks import MarkedOutput
from hermes_xml.server.places import SCHEDULER
from hermes_xml.server.ticket import ticket_of


@hook(
    f"{SCHEDULER}.update_from_output",
    takes=("scheduler_output", "model_runner_output"),
    uses=(f"{SCHEDULER}.requests", "vllm.v1.engine:EngineCoreOutput.kv_transfer_params"),
    stage="overrides",
    loss=LOSS,
)
def _send_marks(update: Function) -> Function:
    @wraps(update)
    def update_from_output(
        scheduler: Any, scheduler_output: Any, model_runner_output: Any, *args: Any, **kwargs: Any
    ) -> Any:
        # Before the update, which forgets a request that has finished.
        parcels = fuse.run(_parcels, scheduler, model_runner_output)
        by_client = update(scheduler, scheduler_output, model_runner_output, *args, **kwargs)
        if parcels:
            fuse.run(_load, by_client, parcels)
        return by_client

    return update_from_output


def _parcels(scheduler: Any, step: Any) -> dict[str, Any]:
    """For each watched request: its ticket, and each position with the token wanted there, or None for a stop token."""
    if not isinstance(step, MarkedOutput):
        return {}
    parcels = {}
    for name, marks in step.marks.items():
        params = getattr(scheduler.requests.get(name), "sampling_params", None)
        if params is not None and is_watched(params):
            stops = params.all_stop_token_ids
            wanted = [(position, None if token in stops else token) for position, token in marks.items()]
            parcels[name] = ticket_of(params), wanted
    return parcels


def _load(by_client: Any, parcels: dict[str, Any]) -> None:
    for outputs in by_client.values():
        for output in outputs.outputs:
            if parcel := parcels.get(output.request_id):
                output.kv_transfer_params = {**(output.kv_transfer_params or {}), CARRIER_KEY: parcel}
