"""Our drafts against vLLM's `suffix`, on short calls.

Each has a server of its own and sees each call once: `suffix` learns replies by heart, whoever they were for.
"""

import random
import statistics
from typing import Any

from benchmarks.gpu.script import Script
from benchmarks.gpu.server import DEFAULT, Json, Setup, serve
from benchmarks.gpu.workloads import Workload
from hermes_xml.cli.bench.figures import ratio_interval
from hermes_xml.cli.client.features import draft_counts
from hermes_xml.cli.progress import progress
from hermes_xml.cli.samples import generate_tools
from hermes_xml.grammar import render_call

SUFFIX, OURS = METHODS = ("suffix", "hermes_xml")

_WORDS = "amber harbour north weekly draft spare late copper garden annual".split()  # noqa: SIM905
# `suffix` drafts from the prompt too, so here it has the tools.
_TEMPLATE_OPTIONS = {"shows_tools": True, "enable_thinking": False}


def compare_drafts(setup: Setup, workload: Workload) -> Json:
    tools, chance = generate_tools(workload.tool_count), random.Random(0)
    called = [chance.choice(tools)["function"] for _ in range(1 + workload.short_calls)]
    calls = [Script(render_call(tool["name"], _value(tool["parameters"], chance))) for tool in called]
    rates: dict[str, list[float]] = {}
    result: Json = {"calls": workload.short_calls, "tools": len(tools), "tokens_per_pass": {}}
    with progress(len(METHODS) * (1 + len(calls))) as steps:
        for method in METHODS:
            steps.begin(f"{method}: starting vLLM")
            with serve(setup, method, calls) as server:
                rates[method] = []
                for call in calls:
                    steps.begin(f"{method}: short calls")
                    body = {**server.request(call, tools, DEFAULT), "chat_template_kwargs": _TEMPLATE_OPTIONS}
                    stream = server.record(body).read()
                    server.require_script(stream, call, method)
                    # From the first token: the prefill is the same for both, and longer than the call.
                    (start, first), (end, last) = stream.arrivals[0], stream.arrivals[-1]
                    rates[method].append((last - first) / (end - start))
                counts = draft_counts(server)
            del rates[method][0]  # It compiled kernels.
            result["tokens_per_pass"][method] = 1 + counts.accepted / max(counts.passes, 1)
    return {
        **result,
        "tokens_per_second": {method: statistics.geometric_mean(rates[method]) for method in METHODS},
        "ratio": ratio_interval([ours / suffix for ours, suffix in zip(rates[OURS], rates[SUFFIX], strict=True)]),
    }


def _value(schema: Json, chance: random.Random) -> Any:
    """One that fits a generated tool's schema. An object gets its required keys."""
    match schema:
        case {"enum": members}:
            return chance.choice(members)
        case {"type": "object"}:
            return {key: _value(schema["properties"][key], chance) for key in schema["required"]}
        case {"type": "array"}:
            return [_value(schema["items"], chance) for _ in range(2)]
        case {"type": "string"}:
            return " ".join(chance.sample(_WORDS, 2))
        case {"type": "boolean"}:
            return chance.random() < 0.5
        case _:
            return chance.randint(1, 100)
