"""The benchmark's model of vLLM's suffix drafter makes the same drafts as the real one."""

import json
import os
import random
import subprocess
import sys

import pytest

from benchmarks.replay import DRAFTS
from benchmarks.suffix import Suffix
from hermes_xml.server.cpu.sequence import as_text, suffix_drafts
from tests.runner.drafting import needs_drafts

pytestmark = [pytest.mark.long, needs_drafts]


def real_drafts(requests):
    environment = {**os.environ, "TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-m", "tests.runner.suffix_kernels"]
    ended = subprocess.run(command, input=json.dumps(requests), env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout.splitlines()[-1])


def modelled_drafts(requests):
    server, drafts = Suffix(), []
    for prompt, output, lengths in requests:
        drafts += [server.drafts(as_text(prompt + output[:length]), DRAFTS) for length in lengths]
        server.remember(as_text(prompt), as_text(output))
    return drafts


def test_on_texts_that_repeat_themselves_and_each_other():
    chance = random.Random(0)
    phrases = [chance.choices(range(1, 12), k=size) for size in (1, 1, 2, 3, 4, 6, 30)]

    def text():
        return [token for phrase in chance.choices(phrases, k=6) for token in phrase]

    outputs = [text() for _ in range(12)]
    requests = [(text()[:20], each, chance.sample(range(1, len(each)), 5)) for each in outputs]
    own = [
        suffix_drafts(prompt + output[:length], DRAFTS) for prompt, output, lengths in requests for length in lengths
    ]
    assert real_drafts(requests) == modelled_drafts(requests) != own
