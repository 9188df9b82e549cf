"""On a request's way into the engine: choose its backend, start its mask, and relay what comes back."""

from functools import wraps
from typing import Any

from hermes_xml.server.api.relay import relay
from hermes_xml.server.context import context_by_id
from hermes_xml.server.extra_args import context_id, has_our_grammar, instruct, is_masked_from_first_token
from hermes_xml.server.overrides import WATCH
from hermes_xml.server.patch import Function, is_patched, patch
from hermes_xml.server.request.plan import Plan
from hermes_xml.server.thinking_budget import REASONING_AT_START


@patch(
    "vllm.sampling_params:SamplingParams._validate_structured_outputs",
    uses=("vllm.sampling_params:StructuredOutputsParams._backend",),
    vital=False,
    loss="masked requests fail unless the structured-output backend is xgrammar or auto",
)
def _choose_xgrammar(validate: Function) -> Function:
    """Our grammar is checked already, and only xgrammar can read it, whatever backend other requests get."""

    @wraps(validate)
    def validate_unless_ours(params: Any, *args: Any, **kwargs: Any) -> None:
        if has_our_grammar(params) and context_by_id(context_id(params)) is not None:
            params.structured_outputs._backend = "xgrammar"
        else:
            validate(params, *args, **kwargs)

    return validate_unless_ours


@patch(
    "vllm.v1.engine.async_llm:AsyncLLM.generate",
    takes=("prompt", "sampling_params", "request_id", "reasoning_ended"),
    provides="relay",
    vital=True,
    loss="reasoning may run unmasked, a stream may lose its end, and a cut turn may not report `length`",
)
def _relay_outputs(generate: Function) -> Function:
    @wraps(generate)
    def generate_and_relay(
        self: Any, prompt: Any, sampling_params: Any, request_id: str, *args: Any, **kwargs: Any
    ) -> Any:
        if is_masked_from_first_token(sampling_params):  # it may come from `/render`, with no context here
            kwargs["reasoning_ended"] = True
        context = context_by_id(context_id(sampling_params))
        if context is None:
            return generate(self, prompt, sampling_params, request_id, *args, **kwargs)
        _instruct_engine(sampling_params, context.plan)
        context.begin(request_id, sampling_params.max_tokens)
        return relay(context, generate(self, prompt, sampling_params, request_id, *args, **kwargs))

    return generate_and_relay


def _instruct_engine(params: Any, plan: Plan) -> None:
    if plan.toolset is None or not plan.sees_reasoning:
        return
    if plan.masked and plan.options.report_overrides and is_patched("overrides"):
        instruct(params, WATCH, "on")
    if plan.turn.budgeted and plan.turn.reasoning == "closed":
        params.thinking_token_budget = None  # it could only be spent inside the answer
    elif plan.turn.budgeted:
        instruct(params, REASONING_AT_START, plan.turn.reasoning)
