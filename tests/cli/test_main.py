import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

from hermes_xml import __version__
from hermes_xml.cli.main import main
from hermes_xml.cli.tables import table
from hermes_xml.cli.terminal import printable
from tests.cli.samples import CALL, TIDES
from tests.samples import tool

HERMES_XML = [sys.executable, "-m", "hermes_xml.cli"]
COMMANDS = ["serve", "demo", "probe", "report", "check", "parse", "grammar", "bench", "upgrade-xgrammar"]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_an_example(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"  hermes-xml {command}" in capsys.readouterr().out


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"hermes-xml {__version__}\n"


def test_an_unknown_flag_is_refused(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["check", "tools.json", "--jsn"])
    assert "unrecognized arguments: --jsn" in capsys.readouterr().err


@pytest.mark.parametrize("arguments", [["--help"], ["check", "{}"], ["parse", "--tools", "{}"], ["grammar", "{}"]])
def test_offline_commands_load_nothing_heavy(arguments, save):
    command = [sys.executable, "-X", "importtime", *HERMES_XML[1:], *(each.format(save([TIDES])) for each in arguments)]
    process = subprocess.run(command, input=CALL, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "argparse" in loaded
    assert not loaded & {"torch", "vllm", "transformers", "xgrammar", "openai", "httpx", "rich.console"}


def test_a_closed_pipe_is_no_traceback(save):
    path = save([tool(f"tool_{number}", {"n": {"type": "integer", "maximum": 1}}) for number in range(5)])
    with subprocess.Popen([*HERMES_XML, "check", path], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_ctrl_c_is_no_traceback():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(30)
        with (
            subprocess.Popen(
                [*HERMES_XML, "probe", f"127.0.0.1:{silent.getsockname()[1]}"],
                stderr=subprocess.PIPE,
                # A shell starts background jobs with SIGINT ignored.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            ) as process,
            silent.accept()[0] as connection,
        ):
            connection.recv(4096)
            # Python misses a signal that comes just before it starts to wait.
            while psutil.Process(process.pid).status() == psutil.STATUS_RUNNING:
                time.sleep(0.01)
            process.send_signal(signal.SIGINT)
            assert (process.communicate(timeout=30)[1], process.returncode) == (b"hermes-xml: interrupted\n", 130)


def test_colour_is_for_terminals_only(run, save, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    assert "\x1b" not in run("check", save([TIDES])).out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "\x1b[1m" in run("check", save([TIDES])).out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in run("check", save([TIDES])).out


def test_printable_escapes_what_a_terminal_would_obey():
    assert printable("a\x1b[2J\x9b\r\x07\u202e\ud800 é潮\n\t") == "a\\x1b[2J\\x9b\\r\\x07\\u202e\\ud800 é潮\n\t"


def test_a_table_is_markdown_and_its_cells_stay_text():
    assert table(["Name", "[b]"], [["[red]:cat:\x1b|", "潮"]]).splitlines() == [
        "| Name             | [b] |",
        "|------------------|-----|",
        "| [red]:cat:\\x1b\\| | 潮  |",
    ]


def test_a_table_fits_a_narrow_terminal_and_loses_nothing():
    lines = table(["Workload", "Ratio"], [["x" * 30, "1.002 (0.991 to 1.013)"]], width=24).splitlines()
    assert max(map(len, lines)) <= 24
    assert ("".join(lines).count("x"), "1.013)" in "".join(lines)) == (30, True)
