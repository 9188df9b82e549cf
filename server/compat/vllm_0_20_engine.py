"""Patches for the engine of vLLM 0.20."""

from typing import Any

from hermes_xml.server import thinking_budget
from hermes_xml.server.patch import Function, patch
from hermes_xml.server.symbols import find, is_loaded
from hermes_xml.server.thinking_budget.worker import lift_after

_OLD_RUNNER = "vllm.v1.worker.gpu_model_runner:GPUModelRunner"
_BUDGETS = "vllm.v1.sample.logits_processor.builtin:ThinkingTokenBudgetLogitsProcessor"


@patch(
    f"{_OLD_RUNNER}.execute_model",
    takes=("scheduler_output",),
    uses=(f"{_BUDGETS}._state",),
    stage="thinking_budget",
    needed=lambda: is_loaded(_OLD_RUNNER) and find(_BUDGETS) is not None,
    vital=False,
    loss=thinking_budget.LOSS,
)
def _lift_budgets(execute_model: Function) -> Function:
    """Here the thinking budget is one of the batch's logits processors."""
    budget_class = find(_BUDGETS)

    def lift(runner: Any, name: str) -> None:
        for processor in runner.input_batch.logitsprocs.all:
            if isinstance(processor, budget_class):
                processor._state.pop(runner.input_batch.req_id_to_index[name], None)

    return lift_after(execute_model, lift)
