"""A script: run vLLM's own suffix drafter, for Triton's interpreter.

It reads a JSON list of [prompt, output, lengths], and prints the drafts after each of those lengths of each output.
A request joins the corpus when it is done.
"""

import json
import sys
from types import SimpleNamespace

import numpy as np
import torch
from vllm.config import SpeculativeConfig
from vllm.utils import torch_utils
from vllm.v1.worker.gpu.spec_decode.suffix.speculator import SuffixSpeculator

from benchmarks.real_runner import interpreter
from benchmarks.replay import DRAFTS

DEFAULTS = ("suffix_decoding_max_tree_depth", "suffix_decoding_corpus_tokens", "suffix_decoding_max_cached_requests")


def drafts_of(requests):
    longest = max(len(prompt) + len(output) for prompt, output, _ in requests)
    history, length = torch.zeros(1, longest, dtype=torch.int32), torch.zeros(1, dtype=torch.int32)
    states = SimpleNamespace(
        req_id_to_index={"only": 0},
        all_token_ids=SimpleNamespace(gpu=history),
        total_len=SimpleNamespace(gpu=length),
        prompt_len=SimpleNamespace(np=np.zeros(1, int)),
    )
    defaults = {name: getattr(SpeculativeConfig, name) for name in DEFAULTS}
    config = SimpleNamespace(
        speculative_config=SimpleNamespace(
            num_speculative_tokens=DRAFTS, enable_adaptive_verification=False, **defaults
        ),
        scheduler_config=SimpleNamespace(max_num_seqs=1),
        model_config=SimpleNamespace(max_model_len=longest),
    )
    drafter = SuffixSpeculator(config, torch.device("cpu"), states)
    batch, one = SimpleNamespace(num_reqs=1, idx_mapping=torch.zeros(1, dtype=torch.int32)), torch.ones(1).int()
    for prompt, output, lengths in requests:
        history[0, : len(prompt) + len(output)] = torch.tensor(prompt + output)
        for written in lengths:
            length[0], last = len(prompt) + written, torch.tensor([output[written - 1]])
            yield drafter.propose(batch, None, None, None, None, one, None, last, None, None, None)[0].tolist()
        length[0], states.prompt_len.np[0] = len(prompt) + len(output), len(prompt)
        drafter.on_requests_finished({"only"})


if __name__ == "__main__":
    torch_utils.PIN_MEMORY = False
    interpreter.skip_overflow_checks()
    interpreter.patch_each_module_once()
    print(json.dumps(list(drafts_of(json.load(sys.stdin)))))
