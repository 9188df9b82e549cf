import os
from pathlib import Path

import psutil
import pytest

from benchmarks.scripted import MODEL, THREE_DRAFTS, scripted_server
from tests.agents.install import FOLDER_VARIABLE

# Only `make test-agents` runs these.
collect_ignore_glob = [] if os.environ.get(FOLDER_VARIABLE) else ["*"]


@pytest.fixture(scope="session")
def installed():
    """The agents' folder. It is given out only where they can reach nothing but this test."""
    interfaces = {name for name, state in psutil.net_if_stats().items() if state.isup}
    if interfaces != {"lo"}:
        pytest.exit("The agents run only in a network namespace with loopback alone: use `make test-agents`.", 2)
    return Path(os.environ[FOLDER_VARIABLE])


@pytest.fixture(scope="session")
def agents_server(installed, tmp_path_factory):
    """Qwen3.6's template and vocabulary, at the level for agents. Codex chooses its tools by the model's name."""
    template = ("--chat-template", str(installed / "trl" / "trl" / "chat_templates" / "qwen3_6.jinja"))
    names = ("--served-model-name", MODEL, "gpt-5.5", "gpt-6-sol")
    environment = {"HERMES_XML_CONSTRAIN": "form", "HERMES_XML_CAPTURE": str(tmp_path_factory.mktemp("captures"))}
    with scripted_server(*template, *names, *THREE_DRAFTS, env=environment, vocabulary="qwen") as running:
        yield running
