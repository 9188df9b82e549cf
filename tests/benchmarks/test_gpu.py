"""What `make bench-gpu` decides with no server: whether it can run, on which shape, and its verdicts."""

import dataclasses
import os
import subprocess
import sys

import pytest

from benchmarks.gpu.checks import SHORT_CASES
from benchmarks.gpu.report import failures, markdown
from benchmarks.gpu.script import Script
from benchmarks.gpu.shapes import GIB, SHAPES, Card, find_card, largest_shape
from benchmarks.gpu.timing import summarise
from benchmarks.gpu.workloads import FULL
from hermes_xml.cli.client.completion import Completion, ReceivedCall
from hermes_xml.cli.errors import CommandError


def card(free_gib):
    return Card("A card", "1.0", round(free_gib * GIB))


def row(at_once, default, stock=90, spread=0.1):
    rates = [
        {"no mask": 100, "default": default + noise, "types": 90, "stock": stock} for noise in (-spread, 0, spread)
    ]
    return {"at_once": at_once, **summarise(rates), "turns": {"with prose": summarise(rates)}}


def result(*rows, checks=(), errors=()):
    return {
        "shape": "27B",
        "card": dataclasses.asdict(card(23)),
        "machine": {"cpu": "A CPU", "cores": 8, "versions": {"vllm": "0.36.0"}},
        "extra_flags": [],
        "servers": {"MTP": {"checks": {"a cut call is refused": None, **dict(checks)}, "waves": list(rows)}},
        "errors": list(errors),
    }


def verdicts(*rows):
    return [
        line.partition(": ")[2] for line in markdown(result(*rows)).splitlines() if line.startswith("- The default")
    ]


def test_with_no_gpu_it_says_so_in_one_line(tmp_path):
    environment = {**os.environ, "PATH": str(tmp_path)}
    ended = subprocess.run([sys.executable, "-m", "benchmarks.gpu"], env=environment, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (2, "")
    assert ended.stderr == "This benchmark needs a CUDA GPU, and nvidia-smi finds none.\n"


@pytest.mark.parametrize(("memory", "free_bytes"), [("24001", 24001 * 2**20), ("[N/A]", None)])
def test_the_card_is_the_first_visible_one(tmp_path, monkeypatch, memory, free_bytes):
    program = tmp_path / "nvidia-smi"
    program.write_text(f'#!/bin/sh\necho "Card $1, 580.1, {memory}"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,0")
    assert find_card() == Card("Card --id=2", "580.1", free_bytes)


@pytest.mark.parametrize(("free_gib", "name"), [(79, "27B"), (22, "27B"), (15.5, "9B"), (11.5, "9B"), (7.5, "4B")])
def test_a_card_gets_the_largest_shape_that_fits(free_gib, name):
    assert largest_shape(card(free_gib), FULL.most_at_once, 200).name == name


def test_a_card_that_is_too_full_is_told_what_it_lacks():
    with pytest.raises(CommandError, match=r"has 3\.0 GiB free, and the smallest shape needs 7\.3"):
        largest_shape(card(3), FULL.most_at_once, 200)


def test_the_cache_grows_by_whole_blocks():
    """The 27B's have 512 tokens, of 4 KiB in each of 17 layers. Its states take three."""
    block = 512 * 4096 * 17
    assert [SHAPES["27B"].cache_bytes(32, tokens) for tokens in (512, 513)] == [32 * 4 * block, 32 * 5 * block]


def test_a_slip_changes_one_token():
    script = Script("<function=light>\n<parameter=room>", slip=("=", " "))
    assert "".join(script.tokens(slips=True)) == "<function=light>Ċ<parameterĠroom><|im_end|>"
    assert sum(a != b for a, b in zip(script.tokens(), script.tokens(slips=True), strict=True)) == 1


def test_drift_that_only_the_parser_repaired_fails_the_check_of_the_mask():
    call = ReceivedCall("light", '{"room": "office"}')
    repaired = Completion(calls={0: call}, problems=[{"code": "drifted_opener"}], finish_reason="tool_calls")
    passed = [case.name for case in SHORT_CASES if case.fault(repaired) is None]
    assert passed == ["drift shows with no mask"]


def test_a_failed_check_and_a_dead_server_are_named():
    failed = result(checks={"drift is cured": "it was not"}, errors=["no drafts: vLLM did not start"])
    assert failures(failed) == ["no drafts: vLLM did not start", "MTP: drift is cured: it was not"]
    assert "**FAILED** MTP: drift is cured" in markdown(failed) and "Checks passed" not in markdown(failed)
    assert not failures(result()) and "Checks passed (MTP): a cut call is refused." in markdown(result())


def test_each_target_is_judged_on_its_own_rows():
    assert verdicts(row(1, 98.5), row(8, 91), row(32, 95.5)) == ["met."] * 3
    assert verdicts(row(1, 97.5), row(32, 94.5))[:2] == [
        "**missed** (MTP, 1 at once).",
        "**missed** (MTP, 32 at once).",
    ]
    assert verdicts(row(8, 97, stock=99)) == ["not measured.", "not measured.", "**missed** (MTP, 8 at once)."]
    assert verdicts(row(8, 98.9, stock=99))[2] == "met."
    assert verdicts(row(8, 98.9, stock=99, spread=3))[2].startswith("undecided")
