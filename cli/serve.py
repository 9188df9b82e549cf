"""`hermes-xml serve`: `vllm serve` with our parsers, on the CPU platform where vLLM finds no GPU."""

import argparse
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping

from hermes_xml.cli import launch
from hermes_xml.cli.errors import CommandError
from hermes_xml.server import cpu

_READY_LINE = b"Application startup complete"
_TRACEBACK_LINE = b"Traceback (most recent call last)"
# A server that still writes this long after a traceback has got over it.
_HOLD_SECONDS = 20


def run(arguments: argparse.Namespace) -> int:
    flags = ["--chat-template", str(launch.CHAT_TEMPLATE)] if arguments.own_template else []
    environment = None
    if launch.has_vllm() and cpu.is_needed():
        print("Using the CPU platform, which is for trying and testing.", file=sys.stderr)
        flags += [*launch.CPU_FLAGS, "--host", "127.0.0.1"]
        environment = launch.cpu_environment()
    code, held = _supervise(launch.vllm_command(arguments.model, *flags, *arguments.passthrough), environment)
    if code and held:
        with tempfile.NamedTemporaryFile(prefix="hermes-xml-", suffix=".log", delete=False) as log:
            log.write(held)
        cause = launch.failure_cause(held.decode(errors="replace"))
        raise CommandError(f"vLLM did not start: {cause} (traceback: {log.name})")
    return code if code >= 0 else 128 - code


def _supervise(command: list[str], environment: Mapping[str, str] | None) -> tuple[int, bytes]:
    """Run vLLM to its end. Returns its exit code, and the tracebacks of a failed start."""
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        endings = [n for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) != signal.SIG_IGN]
        before = [signal.signal(number, lambda *_: process.terminate()) for number in endings]
        try:
            held = _relay(process.stdout or [])
        except BaseException:
            process.terminate()
            raise
        finally:
            for number, handler in zip(endings, before, strict=True):
                signal.signal(number, handler)
    stopped_on_request = b"KeyboardInterrupt" in held
    return process.returncode, b"" if stopped_on_request else held


def _relay(lines: Iterable[bytes]) -> bytes:
    """Copy vLLM's log to standard output, but hold back what follows a traceback until the start has succeeded."""
    held, hold_until, ready = b"", 0.0, False
    for line in lines:
        ready = ready or _READY_LINE in line
        if _TRACEBACK_LINE in line:
            hold_until = time.monotonic() + _HOLD_SECONDS
        held += line
        if ready or time.monotonic() > hold_until:
            sys.stdout.buffer.write(held)
            sys.stdout.buffer.flush()
            held = b""
    return held
