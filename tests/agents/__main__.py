"""`make test-agents`: install the agents, then run these tests in a network namespace that has only loopback.

Agents look for updates and send telemetry, so none is ever started outside it. Arguments go to pytest.
"""

import os
import shlex
import shutil
import sys
from pathlib import Path

from tests.agents.install import FOLDER_VARIABLE, install


def main():
    for program, package in (("unshare", "util-linux"), ("ip", "iproute2")):
        if shutil.which(program) is None:
            sys.exit(f"These tests need Linux and its `{program}`: install {package}.")
    folder = Path(os.environ.get(FOLDER_VARIABLE) or "build/agents").absolute()
    install(folder)
    os.environ[FOLDER_VARIABLE] = str(folder)
    pytest = shlex.join([sys.executable, "-m", "pytest", str(Path(__file__).parent), *sys.argv[1:]])
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    os.execvp("unshare", ["unshare", "--net", *as_root, "sh", "-c", f"ip link set lo up && exec {pytest}"])


main()
