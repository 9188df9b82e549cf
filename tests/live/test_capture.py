"""Captures survive a server's end, and `vllm run-batch` makes them too."""

import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from benchmarks.scripted import MODEL, PACE_VARIABLE, scripted_server, write_model
from hermes_xml.cli.launch import CPU_FLAGS, PARSER_FLAGS, cpu_environment
from hermes_xml.protocol.capture import read_capture
from tests.live.clients import ask, user
from tests.live.scenarios import answer
from tests.recipes import ROOT
from tests.samples import GOOD, TOOLS, call

pytestmark = pytest.mark.long


def test_sigterm_loses_no_capture_of_an_answered_request(tmp_path):
    history = [{"role": "user", "content": "Hello."}]
    padding = {"user": "x" * 200_000}  # So that the files take a while to write.

    def fail(number):
        return ask(server, answer(call("tidal")), stream=number % 2 == 0, history=history, **padding)

    environment = {"HERMES_XML_CAPTURE": str(tmp_path)}
    with scripted_server("--api-server-count", "2", env=environment) as server, server.log_path.open() as log:
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(fail, range(80)))
        saved = set(tmp_path.glob("*.json"))
        os.kill(server.pid, signal.SIGTERM)
        named = set(map(Path, re.findall(r'"capture": "(.*?)"', log.read())))
    assert len(named) == 80 and named == saved


def test_run_batch_masks_and_captures(tmp_path):
    write_model(tmp_path, "small")
    turns = [answer(GOOD), answer(call("tide", port="Ely", days="three"), GOOD)]
    settings = {"model": MODEL, "tools": TOOLS, "max_tokens": 300, "vllm_xargs": {"hermes_xml_constrain": "types"}}
    bodies = [{"messages": [user(*texts)], **settings} for texts in turns]
    lines = [
        json.dumps({"custom_id": str(number), "method": "POST", "url": "/v1/chat/completions", "body": body})
        for number, body in enumerate(bodies)
    ]
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    flags = ["--worker-cls", "benchmarks.scripted.worker.ScriptedWorker", "--served-model-name", MODEL]
    files = ["--model", tmp_path, "-i", tmp_path / "in.jsonl", "-o", tmp_path / "out.jsonl"]
    search_path = os.pathsep.join(filter(None, (str(ROOT), os.environ.get("PYTHONPATH"))))
    environment = {"HERMES_XML_CAPTURE": str(tmp_path / "captures"), "PYTHONPATH": search_path, PACE_VARIABLE: "0"}
    subprocess.run(
        [sys.executable, "-m", "vllm.entrypoints.cli.main", "run-batch", *files, *flags, *PARSER_FLAGS, *CPU_FLAGS],
        env=cpu_environment(environment),
        check=True,
    )
    replies = [json.loads(line)["response"]["body"] for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    clean, steered = (reply["choices"][0]["message"] for reply in replies)
    assert clean["tool_calls"][0]["function"] == steered["tool_calls"][0]["function"]
    assert [problem["code"] for problem in steered["hermes_xml_problems"]] == ["steered_value"]
    (saved,) = (tmp_path / "captures").iterdir()
    assert read_capture(json.loads(saved.read_text())).request.items() >= bodies[1].items()
