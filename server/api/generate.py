"""On a request's way into the engine: choose its backend, instruct the engine, and relay what comes back."""

import asyncio
import json
from functools import wraps
from typing import Any

from vllm import SamplingParams
from vllm.sampling_params import StructuredOutputsParams

from hermes_xml.protocol.options import Options
from hermes_xml.protocol.routes import Json
from hermes_xml.server import drafts
from hermes_xml.server.api.context import context_of
from hermes_xml.server.api.formatted_answer import FirstPass, SecondPass, with_formatted_answers
from hermes_xml.server.api.overrides import IN_API, require_overrides_to_refuse_calls, what_to_report
from hermes_xml.server.api.plan import Plan
from hermes_xml.server.api.relay import relay
from hermes_xml.server.engine.draft_corrector import encode_signatures
from hermes_xml.server.instructions import has_our_grammar, instruct, is_masked_from_first_token
from hermes_xml.server.log import log_drafts_fault
from hermes_xml.server.patch import Function, is_patched, patch
from hermes_xml.server.vllm_types import HasRenderer
from hermes_xml.server.vocabulary import vocabulary_of


@patch(
    "vllm.sampling_params:SamplingParams._validate_structured_outputs",
    uses=("vllm.sampling_params:StructuredOutputsParams._backend",),
    vital=False,
    loss="masked requests fail unless the structured-output backend is xgrammar or auto",
)
def _choose_xgrammar(validate: Function) -> Function:
    """Our grammar is checked already, and only xgrammar can read it, whatever backend other requests get."""

    @wraps(validate)
    def validate_unless_ours(params: SamplingParams, *args: object, **kwargs: object) -> None:
        if has_our_grammar(params) and context_of(params) is not None:
            params.structured_outputs._backend = "xgrammar"
        else:
            validate(params, *args, **kwargs)

    return validate_unless_ours


@patch(
    "vllm.v1.engine.async_llm:AsyncLLM.generate",
    takes=("prompt", "sampling_params", "request_id"),
    provides="relay",
    vital=True,
    loss="runaway reasoning is not closed, a stream may lose its end, and a cut turn may not report `length`",
)
def _relay_outputs(generate: Function) -> Function:
    @wraps(generate)
    def generate_and_relay(
        self: HasRenderer,
        prompt: Json,
        sampling_params: SamplingParams,
        request_id: str,
        *args: object,
        **kwargs: object,
    ) -> object:
        context = context_of(sampling_params)
        if context is not None:
            instruct_engine(sampling_params, context.plan)
            send_signatures(sampling_params, context.plan)
        elif is_masked_from_first_token(sampling_params):  # it was rendered elsewhere, by `/render`
            options = Options.from_environment().for_request(sampling_params.extra_args)
            require_overrides_to_refuse_calls(options, is_rendered_apart=True)
            close_masked_turn(sampling_params, options)
        results = generate(self, prompt, sampling_params, request_id, *args, **kwargs)
        if context is None:
            return results
        tokenizer = self.renderer.get_tokenizer()
        context.begin(request_id, sampling_params, vocabulary_of(tokenizer).markers)

        def generate_answer(answer: SecondPass) -> Any:
            return generate(self, answer.prompt, answer.params, f"{request_id}-answer-{answer.choice}", *args, **kwargs)

        if context.plan.answer_format:
            first_pass = FirstPass(context, prompt, sampling_params, tokenizer)
            results = with_formatted_answers(first_pass, results, generate_answer, context.plan.streamed)
        return relay(context, results)

    return generate_and_relay


def instruct_engine(params: SamplingParams, plan: Plan) -> None:
    if not plan.sees_reasoning or (plan.toolset is None and not plan.is_offline):
        return
    if plan.masked:
        close_masked_turn(params, plan.options)
    else:
        close_unmasked_turn(params)
    if is_patched(IN_API) and is_masked_from_first_token(params):
        instruct(params, report=what_to_report(plan))


_ANY_TEXT = json.dumps({"type": "structural_tag", "format": {"type": "any_text"}})


def close_masked_turn(params: SamplingParams, options: Options) -> None:
    wants_length = params.ignore_eos or params.min_tokens > 0  # as a benchmark does
    instruct(params, watches_turn=True)
    if not wants_length:
        instruct(params, close_loops=options.close_loops, close_at_limit=options.close_at_limit)


def close_unmasked_turn(params: SamplingParams) -> None:
    """At the level `off` a budget must stay out of the arguments too. Under vLLM's own mask there can be none."""
    if params.thinking_token_budget is None:
        return
    if params.structured_outputs is None:
        params.structured_outputs = StructuredOutputsParams(structural_tag=_ANY_TEXT)
        instruct(params, has_placeholder=True)
    if is_masked_from_first_token(params):
        instruct(params, watches_turn=True)


async def prepare_signatures(plan: Plan) -> None:
    """A large new toolset would stall other streams, so a thread fills the cache."""
    if drafts.drafted_requests:
        await asyncio.to_thread(_signatures_for, plan)


def send_signatures(params: SamplingParams, plan: Plan) -> None:
    if drafts.drafted_requests and (signatures := _signatures_for(plan)):
        instruct(params, signatures=signatures)
        drafts.drafted_requests.inc()


def _signatures_for(plan: Plan) -> str | None:
    if plan.toolset is None or not plan.options.drafts:
        return None
    try:
        return encode_signatures(plan.toolset, plan.turn)
    except Exception:
        log_drafts_fault("encode a request's signatures")
        return None
