"""Check the plugin on a CUDA card, and time it beside no mask and stock vLLM's grammar. Nothing is downloaded.

The exit code is 1 if a check fails or a server does, and 2 if the run cannot begin. A missed target is only reported.
"""

import argparse
import dataclasses
from importlib.metadata import version

from benchmarks.gpu import checks
from benchmarks.gpu.drafts import compare_drafts
from benchmarks.gpu.report import failures, markdown
from benchmarks.gpu.server import Json, Setup, serve
from benchmarks.gpu.shapes import SHAPES, TINY, find_card, largest_shape
from benchmarks.gpu.timing import time_new_tools, time_waves
from benchmarks.gpu.workloads import FULL, REDUCED, Workload
from benchmarks.results import publish, run_script
from benchmarks.versions import vllm_before
from hermes_xml.cli.arguments import positive
from hermes_xml.cli.client.features import draft_counts
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.machine import describe_machine
from hermes_xml.cli.progress import Steps, progress

_DRAFT_METHODS = {"no drafts": None, "MTP": "mtp"}


def main() -> int:
    arguments = _parse_arguments()
    card = None if arguments.shape == TINY.name else find_card()
    if vllm_before("0.36"):
        raise CommandError(f"This benchmark needs vLLM 0.36, and this environment has {version('vllm')}.")
    changes = {name: value for name in ("concurrency", "rounds") if (value := getattr(arguments, name))}
    workload = dataclasses.replace(FULL if card else REDUCED, **changes)
    if card and not arguments.shape:
        shape = largest_shape(card, workload.most_at_once, workload.longest_request)
    else:
        shape = SHAPES[arguments.shape]
    machine = describe_machine()
    machine["versions"]["torch"] = version("torch")
    result: Json = {
        "shape": shape.name,
        "card": dataclasses.asdict(card) if card else None,
        "machine": machine,
        "extra_flags": arguments.vllm_flags,
        "servers": {},
        "errors": [],
    }
    if arguments.drafts:
        try:
            result["drafts"] = compare_drafts(Setup(shape, 1, arguments.vllm_flags), workload)
        except CommandError as error:
            result["errors"].append(str(error))
    else:
        _compare_masks(Setup(shape, workload.most_at_once, arguments.vllm_flags), workload, result)
    publish(f"gpu-{shape.name}" + "-drafts" * arguments.drafts, result, markdown(result))
    return 1 if failures(result) else 0


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument(
        "--shape", choices=SHAPES, help="default: the largest that fits; tiny runs a little, on the CPU"
    )
    parser.add_argument("--concurrency", nargs="+", type=positive, help="default: 1 8 32")
    parser.add_argument("--rounds", type=positive, help=f"more give narrower intervals; default: {FULL.rounds}")
    parser.add_argument("--drafts", action="store_true", help="only time our drafts against `suffix`, on short calls")
    parser.add_argument("vllm_flags", nargs="*", metavar="-- FLAG", help="passed to `vllm serve`, after its others")
    return parser.parse_args()


def _compare_masks(setup: Setup, workload: Workload, result: Json) -> None:
    """What was measured before an error stays in `result`, and the next server is still tried."""
    waves = len(workload.concurrency) * len(workload.turns) * workload.rounds
    with progress(len(_DRAFT_METHODS) * (2 + waves) + 1) as steps:
        for label in _DRAFT_METHODS:
            try:
                _run_server(setup, workload, label, steps, result)
            except CommandError as error:
                result["errors"].append(f"{label}: {error}")


def _run_server(setup: Setup, workload: Workload, label: str, steps: Steps, result: Json) -> None:
    draft_method = _DRAFT_METHODS[label]
    own: Json = {"checks": {}, "waves": []}
    result["servers"][label] = own
    steps.begin(f"{label}: starting vLLM on the {setup.shape.name} shape")
    with serve(setup, draft_method, [*workload.turns.values(), *checks.SCRIPTS]) as server:
        steps.begin(f"{label}: checks")
        own["checks"] = checks.run_checks(server, workload)
        for at_once in workload.concurrency:
            own["waves"].append(time_waves(server, workload, at_once, steps, label))
        if draft_method:
            counts = draft_counts(server)
            if not counts.accepted:
                raise CommandError("no draft was accepted, so these times are not those of speculation")
            own["tokens_per_pass"] = 1 + counts.accepted / counts.passes
        else:
            steps.begin(f"{label}: new tools")
            result["new_tools"] = time_new_tools(server, workload)


if __name__ == "__main__":
    run_script(main)
