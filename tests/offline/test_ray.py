"""The manual's example for Ray Data, on a local Ray with SmolLM2 and the CPU platform."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from hermes_xml.cli.download import SMALL_MODEL, fetch_model
from hermes_xml.cli.launch import CHAT_TEMPLATE, cpu_environment
from hermes_xml.cli.samples import DRIFT_PROMPTS, TOOLS, conversation

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[2]
RAY = ROOT / "build/ray"
# The second keeps Ray on the loopback address.
ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "PYTHONPATH": str(RAY)}
LOCAL_RAY = """import ray
ray.init("local", num_cpus=4, num_gpus=1, include_dashboard=False, object_store_memory=2**28, _temp_dir={folder!r})
"""


def small_model(folder):
    """SmolLM2 with our template, and thinking off."""
    folder.mkdir()
    for file in Path(fetch_model(SMALL_MODEL)).iterdir():
        (folder / file.name).symlink_to(file)
    (folder / "chat_template.jinja").write_text("{%- set enable_thinking = false %}" + CHAT_TEMPLATE.read_text())
    return folder


def test_the_example_writes_a_clean_reply_for_a_clean_turn(tmp_path):
    assert RAY.exists(), "Run `make build/ray` first."
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/offline.md").read_text(), re.DOTALL | re.MULTILINE)
    (example,) = [block for block in blocks if "map_batches" in block]
    assert len(example.splitlines()) < 20
    requests = [{"messages": conversation(DRIFT_PROMPTS[0], drifted=each), "tools": TOOLS} for each in (False, True)]
    (tmp_path / "requests.jsonl").write_text("\n".join(map(json.dumps, requests)))
    example = example.replace("Qwen/Qwen3.6-27B", str(small_model(tmp_path / "model")))
    with tempfile.TemporaryDirectory(prefix="ray-") as folder:  # A socket's path must be short.
        (tmp_path / "example.py").write_text(LOCAL_RAY.format(folder=folder) + example)
        command = [sys.executable, "example.py"]
        subprocess.run(command, cwd=tmp_path, env=cpu_environment(ENVIRONMENT), check=True, timeout=1200)
    rows = [json.loads(line) for file in (tmp_path / "replies").iterdir() for line in file.read_text().splitlines()]
    rows.sort(key=lambda row: requests.index(json.loads(row["text"])))
    assert [row["is_clean"] for row in rows] == [True, False]
    assert all("<function=start_timer>\n<parameter=minutes>\n12\n" in row["reply"] for row in rows)
