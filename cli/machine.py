"""The machine that a measurement came from."""

import contextlib
import os
import platform
import re
import subprocess
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from hermes_xml.cli.json_types import Json

_PACKAGES = ("hermes-xml", "vllm", "xgrammar", "llguidance")


def describe_machine() -> Json:
    machine: Json = {"cpu": platform.machine(), "cores": os.cpu_count(), "gpus": []}
    with contextlib.suppress(OSError, IndexError):
        machine["cpu"] = re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())[0]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        machine["gpus"] = subprocess.check_output(query, text=True, timeout=10).splitlines()
    machine["versions"] = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(PackageNotFoundError):
            machine["versions"][package] = version(package)
    return machine


def machine_line(machine: Json) -> str:
    versions = ", ".join(f"{name} {number}" for name, number in machine["versions"].items())
    return f"{machine['cpu']}, {machine['cores']} cores, {', '.join(machine['gpus']) or 'no GPU'}; {versions}."
