"""Start `vllm serve` on the CPU platform and a loopback port, and always stop it again."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from hermes_xml.cli.client.server import Server
from hermes_xml.cli.errors import CommandError

CHAT_TEMPLATE = Path(str(files("hermes_xml.grammar") / "chat_template.jinja"))
PARSER_FLAGS = ("--enable-auto-tool-choice", "--tool-call-parser", "hermes_xml", "--reasoning-parser", "hermes_xml")
CPU_FLAGS = ("--enforce-eager", "--no-enable-prefix-caching")
THREE_DRAFTS = ("--speculative-config", '{"method":"ngram_gpu","num_speculative_tokens":3,"prompt_lookup_max":3}')
TOOL_DRAFTS = ("--speculative-config", '{"method":"hermes_xml","num_speculative_tokens":3}')

# Without these vLLM sends usage reports and looks for an outside address.
CPU_ENVIRONMENT = {
    "HERMES_XML_CPU": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
}

_HOST = "127.0.0.1"
_START_SECONDS = 600
_STOP_SECONDS = 10
_ERROR_LINE = re.compile(r"(?:\b[\w.]*(?:Error|Exception): |\berror: |Value error, ).+")
_SECOND_HAND_ERROR = re.compile(r"root cause|validation errors? for")


@dataclass(frozen=True)
class LocalServer:
    url: str
    """The server's root, with no `/v1`."""
    pid: int
    log_path: Path


def has_vllm() -> bool:
    return find_spec("vllm") is not None


def vllm_command(model: str, *flags: str) -> list[str]:
    """`vllm serve` with our parsers, in this interpreter. Of two equal flags vLLM takes the later."""
    if not has_vllm():
        raise CommandError("vLLM is not installed in this environment; install it with: uv pip install vllm")
    return [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", model, *PARSER_FLAGS, *flags]


def cpu_environment(overrides: Mapping[str, str] | None = None) -> dict[str, str]:
    environment = {**os.environ, **CPU_ENVIRONMENT, **(overrides or {})}
    environment.pop("VLLM_TARGET_DEVICE", None)  # It would make vLLM pass over every platform plugin.
    return environment


@contextlib.contextmanager
def local_server(model: str, *flags: str, env: Mapping[str, str] | None = None) -> Iterator[LocalServer]:
    """Yield a server that is ready, or raise `CommandError` with the cause. The log is kept after an error."""
    port = _free_port()
    url = f"http://{_HOST}:{port}"
    command = vllm_command(model, *CPU_FLAGS, *flags, "--host", _HOST, "--port", str(port))
    environment = cpu_environment(env)
    for name in ("PYTHONDONTWRITEBYTECODE", "VLLM_API_KEY"):  # One slows every start; the other locks our client out.
        if name not in (env or {}):
            environment.pop(name, None)
    with _signals_as_exit(), tempfile.NamedTemporaryFile(prefix="hermes-xml-", suffix=".log", delete=False) as log:
        process = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
        try:
            _wait_until_ready(process, url, Path(log.name))
            yield LocalServer(url, process.pid, Path(log.name))
        finally:
            _stop(process)
    os.unlink(log.name)


def failure_cause(log: str) -> str:
    """The line of a dead server's log that best says why it died."""
    errors = [error for error in _ERROR_LINE.findall(log) if not _SECOND_HAND_ERROR.search(error)]
    lines = errors or log.strip().splitlines() or ["it wrote no log"]
    return str(lines[-1]).strip()[:500]


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((_HOST, 0))
        return int(probe.getsockname()[1])


def _wait_until_ready(process: subprocess.Popen[bytes], url: str, log_path: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    server = Server(url, timeout=2)
    while server.page("/health") is None:
        if process.poll() is not None:
            cause = failure_cause(log_path.read_text(errors="replace"))
            raise CommandError(f"vLLM did not start (exit code {process.returncode}): {cause} (log: {log_path})")
        if time.monotonic() > deadline:
            raise CommandError(f"vLLM was not ready after {_START_SECONDS} s (log: {log_path})")
        time.sleep(0.25)


def _stop(process: subprocess.Popen[bytes]) -> None:
    try:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_STOP_SECONDS)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # The engine is a child, and may outlive the API server.
        process.wait()


@contextlib.contextmanager
def _signals_as_exit() -> Iterator[None]:
    """Let `finally` blocks run when this process is told to end: the server, in its own session, is not told."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    fatal = [n for n in (signal.SIGTERM, signal.SIGHUP) if in_main_thread and signal.getsignal(n) is signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
