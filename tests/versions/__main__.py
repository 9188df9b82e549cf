"""`make test-versions`: beside each vLLM in turn, run the README's install line and then the live scenarios."""

import argparse
import os
import shlex
import sys
import tempfile
import time
from dataclasses import astuple, dataclass
from pathlib import Path
from xml.etree import ElementTree

from hermes_xml.cli.tables import table
from tests.install.scratch import INSTALL, ROOT, ShellError, scratch

# The last release of each minor version.
RELEASES = (
    *("0.20.2", "0.21.0", "0.22.1", "0.23.0", "0.24.0", "0.25.1", "0.26.0", "0.27.1"),
    *("0.28.0", "0.29.0", "0.30.0", "0.31.0", "0.32.0", "0.33.0", "0.34.0", "0.35.0", "0.36.0"),
)
RESULTS = ROOT / "build/versions"
COLUMNS = ("vLLM", "transformers", "xgrammar", "Install", "Patches", "Scenarios", "Seconds")
PYTEST = ("python", "-m", "pytest", "-q", "--tb=short")
# Tests that need a server of their own, for the versions that have failed them.
OWN_TESTS = {
    "0.23.0": ["tests/live/test_other_flags.py::TestBesideQwen3::test_a_request_with_no_tools_is_left_to_vllm"]
}
NOT_RUN = "not run"


@dataclass
class Row:
    vllm: str
    transformers: str = ""
    xgrammar: str = ""
    install: str = "failed"
    patches: str = NOT_RUN
    scenarios: str = NOT_RUN
    seconds: int = 0


def main():
    parser = argparse.ArgumentParser(prog="make test-versions ARGS=", description=__doc__)
    parser.add_argument("versions", nargs="*", default=RELEASES, metavar="VERSION", help="any release; default: all")
    parser.add_argument("--also", nargs="+", default=[], metavar="TEST", help="more tests, as pytest names them")
    arguments = parser.parse_args()
    RESULTS.mkdir(parents=True, exist_ok=True)
    rows, failed = [], []
    with tempfile.TemporaryDirectory(dir=RESULTS) as folder:
        # Each environment has the same path, so a package that two of them share is compiled once.
        os.environ["PYTHONPYCACHEPREFIX"] = f"{folder}/bytecode"
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        for version in arguments.versions:
            rows.append(Row(version))
            if not passes(rows[-1], Path(folder), [*OWN_TESTS.get(version, ()), *arguments.also]):
                failed.append(version)
    print(table(COLUMNS, [[str(cell) for cell in astuple(row)] for row in rows]))
    return f"Failed on vLLM {' '.join(failed)}" if failed else 0


def passes(row, folder, more_tests):
    """Fill in the row as far as this version gets."""
    started, log = time.monotonic(), RESULTS / f"{row.vllm}.log"
    log.unlink(missing_ok=True)
    try:
        with scratch(folder) as shell:
            install(row, shell)
            run_tests(row, shell, folder / f"{row.vllm}.xml", more_tests)
    except ShellError as error:
        log.write_text(str(error))
    row.seconds = round(time.monotonic() - started)
    print(*astuple(row), f"FAILED: see {log}" if log.exists() else "passed", sep=" | ", flush=True)
    return not log.exists()


def install(row, shell):
    # Beside the older vLLMs uv would pick transformers 4, which nothing would be tempted to move.
    shell.run(f"uv pip install vllm=={shlex.quote(row.vllm)} 'transformers>=5' pytest hypothesis")
    before = shell.versions()
    moved = shell.moved_by(INSTALL)
    row.transformers = before["transformers"]
    row.xgrammar = before["xgrammar"] + (f" to {shell.versions()['xgrammar']}" if "xgrammar" in moved else "")
    if others := ", ".join(sorted(moved - {"xgrammar"})):
        row.install = f"moved {others}"
        raise ShellError(f"The install {row.install}.")
    row.install = "ok"


def run_tests(row, shell, report, more_tests):
    try:
        shell.run(shlex.join([*PYTEST, f"--junitxml={report}", "tests/versions/live.py", *more_tests]))
    finally:
        cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
        if patches := verdicts(cases, "test_every_patch_is_in_place"):
            row.patches = "all" if all(patches) else "failed"
        if scenarios := verdicts(cases, "test_scenario"):
            row.scenarios = f"{sum(scenarios)} of {len(scenarios)}"


def verdicts(cases, test):
    """In JUnit's XML, a case that passed has no element inside it."""
    return [len(case) == 0 for case in cases if case.get("name").partition("[")[0] == test]


if __name__ == "__main__":
    sys.exit(main())
