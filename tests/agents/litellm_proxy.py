"""LiteLLM's proxy in front of a server, with the settings that docs/agents.md gives."""

import contextlib
import re
import socket
import time
from dataclasses import replace
from pathlib import Path

import httpx

from benchmarks.scripted import MODEL
from tests.agents.agents import API_KEY
from tests.agents.processes import running

_PAGE = Path(__file__).parents[2] / "docs/agents.md"
_START_SECONDS = 600


@contextlib.contextmanager
def litellm_proxy(installed, server, home):
    """Yields `server` with the proxy's address, so its log is still vLLM's."""
    settings = re.search(r"```yaml\n(model_list:.*?)```", _PAGE.read_text(), re.DOTALL)[1]
    (home / "litellm.yaml").write_text(settings.replace("carnice", MODEL).replace("http://127.0.0.1:8000", server.url))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        installed / "litellm/bin/litellm",
        "--config",
        "litellm.yaml",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    environment = {
        "PATH": "/usr/bin:/bin",
        "HOME": str(home),
        "LITELLM_MASTER_KEY": API_KEY,
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }
    url, log, deadline = f"http://127.0.0.1:{port}", home / "litellm.log", time.monotonic() + _START_SECONDS
    with log.open("w") as output, running(command, environment, home, output) as process:
        while not _answers(url):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-4000:]
            time.sleep(0.5)
        yield replace(server, url=url)


def _answers(url):
    try:
        return httpx.get(f"{url}/health/liveliness", trust_env=False).is_success
    except httpx.TransportError:
        return False
