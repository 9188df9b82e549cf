import sys

import pytest

from hermes_xml.cli import launch, serve
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.main import main
from hermes_xml.server import cpu


@pytest.mark.long
def test_a_server_that_does_not_start_names_the_cause(tmp_path):
    with pytest.raises(CommandError, match=r"did not start.*--no-such-flag"):
        launch.local_server(str(tmp_path), "--no-such-flag").__enter__()


def test_the_cause_is_the_engines_and_not_its_parents():
    log = "(EngineCore pid=2) OSError: no weights\n(APIServer pid=1) RuntimeError: It failed. See root cause above.\n"
    assert launch.failure_cause(log) == "OSError: no weights"


@pytest.mark.parametrize("on_cpu", [False, True])
def test_serve_adds_cpu_settings_only_on_the_cpu(on_cpu, monkeypatch):
    started = []
    monkeypatch.setattr(cpu, "is_needed", lambda: on_cpu)
    monkeypatch.setattr(serve, "_supervise", lambda *arguments: started.extend(arguments) or (0, b""))
    assert main(["serve", "some/model", "--port", "9", "-tp", "2"]) == 0
    command, environment = started
    cpu_flags = [*launch.CPU_FLAGS, "--host", "127.0.0.1"] if on_cpu else []
    assert command[3:] == ["serve", "some/model", *launch.PARSER_FLAGS, *cpu_flags, "--port", "9", "-tp", "2"]
    assert environment["HERMES_XML_CPU"] == "1" if on_cpu else environment is None


def test_serve_turns_a_failed_start_into_one_line(monkeypatch, capfd):
    dying = [sys.executable, "-c", "print('loading', flush=True); raise OSError('no weights')"]
    monkeypatch.setattr(cpu, "is_needed", lambda: False)
    monkeypatch.setattr(launch, "vllm_command", lambda *_: dying)
    assert main(["serve", "some/model"]) == 2
    output = capfd.readouterr()
    assert output.out == "loading\n"
    assert output.err.startswith("hermes-xml: vLLM did not start: OSError: no weights")
