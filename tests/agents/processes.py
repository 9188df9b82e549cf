"""Start a third party's program, and end it with all that it has started."""

import contextlib
import os
import signal
import subprocess


@contextlib.contextmanager
def running(command, environment, folder, output):
    streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
    with subprocess.Popen(command, env=environment, cwd=folder, start_new_session=True, **streams) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
