"""In a worker: lift the budgets that the engine names."""

from collections.abc import Callable
from functools import wraps
from types import SimpleNamespace
from typing import Any

from hermes_xml.server.patch import Function, patch
from hermes_xml.server.symbols import MODEL_RUNNER, find, is_loaded
from hermes_xml.server.thinking_budget import LOSS, past_reasoning

_BUDGETS = "vllm.v1.worker.gpu.sample.thinking_budget:ThinkingBudgetState"
_NO_BUDGET = SimpleNamespace(thinking_token_budget=None)


def lift_after(execute_model: Function, lift: Callable[[Any, str], None]) -> Function:
    """Wrap a model runner's `execute_model`. When that returns, the batch is set and nothing is sampled yet."""

    @wraps(execute_model)
    def execute_and_lift(runner: Any, scheduler_output: Any, *args: Any, **kwargs: Any) -> Any:
        output = execute_model(runner, scheduler_output, *args, **kwargs)
        for name in past_reasoning(scheduler_output):
            lift(runner, name)
        return output

    return execute_and_lift


@patch(
    f"{MODEL_RUNNER}.execute_model",
    takes=("scheduler_output",),
    uses=(
        f"{MODEL_RUNNER}.req_states",
        "vllm.v1.worker.gpu.states:RequestState.req_id_to_index",
        "vllm.v1.worker.gpu.sample.sampler:Sampler.thinking_budget_state",
        f"{_BUDGETS}.add_request",
        f"{_BUDGETS}.apply_staged_writes",
    ),
    stage="thinking_budget",
    needed=lambda: is_loaded(MODEL_RUNNER) and find(_BUDGETS) is not None,
    vital=False,
    loss=LOSS,
)
def _lift_budgets(execute_model: Function) -> Function:
    def lift(runner: Any, name: str) -> None:
        budgets = getattr(runner.sampler, "thinking_budget_state", None)  # only a pipeline's last stage samples
        if budgets is not None:
            budgets.add_request(runner.req_states.req_id_to_index[name], _NO_BUDGET)
            budgets.apply_staged_writes()

    return lift_after(execute_model, lift)
