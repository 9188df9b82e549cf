import os
from pathlib import Path

import psutil
import pytest

from benchmarks.scripted import MODEL, THREE_DRAFTS, scripted_server
from tests.agents.install import FOLDER_VARIABLE
from tests.agents.litellm_proxy import litellm_proxy
from tests.agents.rereading import report
from tests.live.prompts import LOG_FLAGS, LOG_VARIABLES
from tests.recipes import FIRST, RECIPES

# Only `make test-agents` runs these.
collect_ignore_glob = [] if os.environ.get(FOLDER_VARIABLE) else ["*"]
_ROWS = pytest.StashKey[list]()


@pytest.fixture(scope="session")
def installed():
    """The agents' folder. It is given out only where they can reach nothing but this test."""
    interfaces = {name for name, state in psutil.net_if_stats().items() if state.isup}
    if interfaces != {"lo"}:
        pytest.exit("The agents run only in a network namespace with loopback alone: use `make test-agents`.", 2)
    return Path(os.environ[FOLDER_VARIABLE])


@pytest.fixture(scope="session")
def flags(installed):
    """Qwen3.6's template, and prompts in the log. Codex chooses its tools by the model's name."""
    template = installed / "trl" / "trl" / "chat_templates" / "qwen3_6.jinja"
    return "--chat-template", str(template), "--served-model-name", MODEL, "gpt-5.5", "gpt-6-sol", *LOG_FLAGS


@pytest.fixture(scope="session")
def agents_server(flags, tmp_path_factory):
    """With Qwen3.6's vocabulary, and the settings of the first recipe."""
    environment = {name: value for name, value in RECIPES[FIRST].environment.items() if name.startswith("HERMES_XML")}
    environment["HERMES_XML_CAPTURE"] = str(tmp_path_factory.mktemp("captures"))
    with scripted_server(*flags, *THREE_DRAFTS, env=environment | LOG_VARIABLES, vocabulary="qwen") as running:
        yield running


@pytest.fixture(scope="session")
def stock_server(flags):
    parsers = ("--tool-call-parser", "qwen3_coder", "--reasoning-parser", "qwen3")
    with scripted_server(*flags, *parsers, env=LOG_VARIABLES, vocabulary="qwen") as running:
        yield running


@pytest.fixture(scope="session")
def litellm(installed, agents_server, tmp_path_factory):
    with litellm_proxy(installed, agents_server, tmp_path_factory.mktemp("litellm")) as running:
        yield running


@pytest.fixture
def rereading_rows(pytestconfig):
    return pytestconfig.stash.setdefault(_ROWS, [])


def pytest_terminal_summary(terminalreporter, config):
    if rows := config.stash.get(_ROWS, None):
        terminalreporter.section("prompt tokens that were read again")
        for line in report(rows):
            terminalreporter.write_line(line)
