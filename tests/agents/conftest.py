import os
from pathlib import Path

import psutil
import pytest

from benchmarks.scripted import MODEL, THREE_DRAFTS, scripted_server
from tests.agents.install import FOLDER_VARIABLE
from tests.agents.job import SOURCE, Outcome
from tests.agents.litellm_proxy import litellm_proxy
from tests.agents.processes import running
from tests.agents.prompter import prompter
from tests.agents.rereading import report
from tests.live.prompts import LOG_FLAGS, LOG_VARIABLES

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
def agents_server(flags):
    """With Qwen3.6's vocabulary, and none of the plugin's variables."""
    assert [name for name in os.environ if name.startswith("HERMES_XML")] == []
    with scripted_server(*flags, *THREE_DRAFTS, env=LOG_VARIABLES, vocabulary="qwen") as started:
        yield started


@pytest.fixture(scope="session")
def steering_server(flags):
    settings = {"HERMES_XML_CONSTRAIN": "types", "HERMES_XML_REFUSE_STEERED": "1"}
    with scripted_server(*flags, env=settings | LOG_VARIABLES, vocabulary="qwen") as started:
        yield started


@pytest.fixture(scope="session")
def stock_server(flags):
    parsers = ("--tool-call-parser", "qwen3_coder", "--reasoning-parser", "qwen3")
    with scripted_server(*flags, *parsers, env=LOG_VARIABLES, vocabulary="qwen") as started:
        yield started


@pytest.fixture(scope="session")
def litellm(installed, agents_server, tmp_path_factory):
    with litellm_proxy(installed, agents_server, tmp_path_factory.mktemp("litellm")) as started:
        yield started


@pytest.fixture
def work(tmp_path):
    folder = tmp_path / "work"
    folder.mkdir()
    (folder / "a.py").write_text(SOURCE)
    return folder


@pytest.fixture
def server(request):
    return request.getfixturevalue(getattr(request, "param", "agents_server"))


@pytest.fixture
def run(server, installed, work, tmp_path):
    """Runs an agent through a script, and checks that no request gets an error."""

    def run(agent, *steps):
        home, log = tmp_path / "home", tmp_path / "agent.log"
        home.mkdir()
        with prompter(server.url, steps) as score, log.open("w") as output:
            command, variables = agent.command(installed, score.url, home)
            basics = {"PATH": f"{installed}/node/bin:/usr/bin:/bin", "LANG": "C.UTF-8", "SHELL": "/bin/bash"}
            environment = {**basics, **variables, "HOME": str(home), "PWD": str(work), "NO_COLOR": "1"}
            with running(command, environment, work, output) as process:
                exit_code = process.wait(600)
        printed = log.read_text(errors="replace")
        print(printed[-4000:])
        assert score.errors == []
        files = {path.name: path.read_bytes().decode() for path in work.iterdir() if path.is_file()}
        return Outcome(exit_code, printed, score.turns, files, score.requests)

    return run


@pytest.fixture
def rereading_rows(pytestconfig):
    return pytestconfig.stash.setdefault(_ROWS, [])


def pytest_terminal_summary(terminalreporter, config):
    if rows := config.stash.get(_ROWS, None):
        terminalreporter.section("prompt tokens that were read again")
        for line in report(rows):
            terminalreporter.write_line(line)
