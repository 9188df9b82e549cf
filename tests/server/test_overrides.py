"""Each stage of an override's way, on vLLM's own classes."""

import pickle
from types import SimpleNamespace

import pytest
import torch
from vllm import CompletionOutput, SamplingParams
from vllm.config import ParallelConfig
from vllm.sampling_params import RequestOutputKind
from vllm.v1.engine import EngineCoreOutput, EngineCoreOutputs, EngineCoreRequest, FinishReason
from vllm.v1.engine.output_processor import OutputProcessor
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.serial_utils import MsgpackDecoder, MsgpackEncoder

from hermes_xml.parsing import Override
from hermes_xml.protocol.options import Options
from hermes_xml.protocol.xargs import CONTEXT_ID
from hermes_xml.server.api.context import context_of
from hermes_xml.server.api.overrides import require_overrides_to_refuse_calls
from hermes_xml.server.api.turn import ChoiceEnd
from hermes_xml.server.engine import overrides as engine
from hermes_xml.server.instructions import INSTRUCTIONS, Instructions, instruct, instructions_of
from hermes_xml.server.log import breaker
from hermes_xml.server.worker import overrides as worker
from tests.samples import GOOD, THOUGHT
from tests.server.parsers import adjusted, encode, parser_class, tokenizer

STOP = 0


@pytest.fixture(autouse=True)
def whole_breaker(monkeypatch):
    monkeypatch.setattr(breaker, "_has_failed", False)


def sampled(layout):
    """Request `a` has one row of logits and `b` has three, of which two are accepted. Token 0 is masked in each."""
    logits = torch.tensor([[0.0, 1.0], [0.0, 1.0], [1.0, 0.0], [1.0, 0.0]])

    @worker.report_with_sampled_tokens
    def sample_tokens():
        worker.apply_and_measure(lambda: logits[:, 0].fill_(-torch.inf), logits, layout)
        assert logits[:, 0].isneginf().all()
        return ModelRunnerOutput(req_ids=["a", "b"], sampled_token_ids=[[1], [1, 1]])

    return sample_tokens()


def batch():
    return ["a", "b"], torch.tensor([0, 1, 4])


def test_only_accepted_rows_are_marked_and_the_marks_leave_a_workers_process():
    output = pickle.loads(pickle.dumps(sampled(batch)))
    assert (output.overrides, output.sampled_token_ids) == ({"a": {}, "b": {1: 0}}, [[1], [1, 1]])


def test_a_fault_ends_the_reports_with_one_line_and_costs_no_step(log):
    outputs = [sampled(lambda: 1 / 0), sampled(lambda: 1 / 0), sampled(batch)]
    assert [type(output) for output in outputs] == [ModelRunnerOutput] * 3
    (record,) = set(log.records)
    assert "overrides are no longer reported" in record.message and "ZeroDivisionError" in record.message


def delivered(steps, kv_transfer_params=None, **sampling):
    request = adjusted(parser_class())
    result = through_detokenizer(request, steps, "overrides", kv_transfer_params, **sampling)
    return list(context_of(request).choice(0).read_whole("", ChoiceEnd(cut=False)).overrides), result


def through_detokenizer(request, steps, report, kv_transfer_params=None, **sampling):
    """Run steps of (tokens, overrides) through the API server's detokenizer. The last one ends the turn."""
    processor = OutputProcessor(tokenizer(), collect_stats=False)
    params = SamplingParams(output_kind=RequestOutputKind.DELTA, **sampling)
    fields = dict.fromkeys(("mm_features", "pooling_params", "lora_request", "cache_salt", "data_parallel_rank"))
    core_request = EngineCoreRequest(
        request_id="r", external_req_id="r", prompt_token_ids=[65], sampling_params=params, arrival_time=0, **fields
    )
    processor.add_request(core_request, None)
    for step in steps:
        tokens, overrides = step
        output = EngineCoreOutput("r", tokens)
        if step is steps[-1]:
            output.finish_reason, output.kv_transfer_params = FinishReason.STOP, kv_transfer_params
        watched = SamplingParams(extra_args={CONTEXT_ID: request.vllm_xargs[CONTEXT_ID]}, stop_token_ids=[STOP])
        instruct(watched, report=report)
        seen = None if overrides is None else dict(overrides)
        engine._load({0: EngineCoreOutputs(outputs=[output])}, {"r": engine._Step(watched, seen, None)})
        results = processor.process_outputs([output]).request_outputs
    return results[-1]


def test_a_token_inside_a_character_is_placed_at_that_character():
    tokens, (x,) = encode("aé潮b<|im_end|>"), encode("x")
    steps = [(tokens[:2], [(1, x)]), (tokens[2:5], [(0, x), (2, STOP)]), (tokens[5:], [(1, x), (2, x), (3, x)])]
    overrides, _ = delivered(steps)
    assert overrides == [Override(1, "x"), Override(1, "x"), Override(2, ""), Override(3, "x"), Override(4, "x")]


def test_marks_past_a_stop_string_are_dropped():
    tokens, (x,) = encode("ab;cd<|im_end|>"), encode("x")
    overrides, _ = delivered([(tokens, [(1, x), (3, x), (5, x)])], stop=[";"])
    assert overrides == [Override(1, "x")]


@pytest.mark.parametrize("connector_params", [None, {"do_remote_prefill": True, "remote_block_ids": [1, 2]}])
def test_a_kv_connectors_parameters_arrive_as_it_made_them(connector_params):
    _, result = delivered([(encode("a<|im_end|>"), [(0, STOP)])], connector_params)
    assert result.kv_transfer_params == connector_params


@pytest.mark.parametrize("from_client", [1, '{"report": "overrides"}', ["overrides"], {"report": "overrides"}])
def test_only_the_plugin_can_instruct_the_engine(from_client):
    params = SamplingParams(extra_args={INSTRUCTIONS: from_client})
    assert instructions_of(params) == Instructions()
    instruct(params, report="overrides")
    instruct(params, watches_turn=True)
    in_engine = MsgpackDecoder(SamplingParams).decode(MsgpackEncoder().encode(params))
    assert instructions_of(in_engine) == Instructions(report="overrides", watches_turn=True)


def test_refusing_calls_is_not_promised_where_overrides_are_unseen():
    require_overrides_to_refuse_calls(Options(), "vllm")
    with pytest.raises(ValueError, match="beside this --reasoning-parser, so it cannot refuse"):
        require_overrides_to_refuse_calls(Options(refuse_steered=True), "vllm")
    sharded = SimpleNamespace(parallel_config=ParallelConfig(enable_batch_sharded_sampling=True))
    with pytest.raises(ValueError, match="under --enable-batch-sharded-sampling"):
        require_overrides_to_refuse_calls(Options(refuse_steered=True), config=sharded)


@pytest.mark.parametrize("is_seen", [True, False])
def test_after_a_step_that_no_worker_saw_no_call_runs(is_seen):
    request = adjusted(parser_class(), vllm_xargs={"hermes_xml_refuse_steered": 1})
    tokens = encode(THOUGHT + GOOD + "<|im_end|>")
    result = through_detokenizer(request, [(tokens[:9], []), (tokens[9:], [] if is_seen else None)], "every step")
    context = context_of(request)
    context.note(CompletionOutput(0, THOUGHT + GOOD, tokens, None, None, finish_reason=result.outputs[0].finish_reason))
    reply = context.read_whole(THOUGHT + GOOD, looks_cut=False).reply
    assert (len(reply.calls), len(reply.refused)) == (is_seen, not is_seen)
