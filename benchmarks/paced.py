"""Serving overhead at a GPU's pace: real vLLM, a scripted model, three drafts and Qwen's 248k vocabulary.

A slow model hides what a mask costs. This one takes no work, and each of its steps ends at a deadline.
Each server is first timed to its first token on tools that it has never seen.
A last server has `suffix` drafts. Its passes come at the pace, and it shows what our corrections add to them.
"""

import argparse
import contextlib
import dataclasses
import sys
from collections.abc import Iterator, Sequence

from benchmarks.results import publish, run_script
from benchmarks.scripted import MODEL, THREE_DRAFTS, script, scripted_server
from benchmarks.versions import can_draft_from_tools
from hermes_xml.cli.arguments import DEFAULT_LEVEL, MASKED_LEVELS, positive
from hermes_xml.cli.bench.measure import Settings, measure, time_first_tokens
from hermes_xml.cli.bench.report import FIRST_TOKEN_HEADINGS, first_token_cells, serving_tables
from hermes_xml.cli.bench.sender import Sender
from hermes_xml.cli.bench.workloads import WORK_TOOLS, WORKLOADS, Workload
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.launch import TOOL_DRAFTS
from hermes_xml.cli.samples import drifted_call
from hermes_xml.cli.tables import figure, interval, table
from hermes_xml.grammar import render_call

_FLAGS = {"hermes_xml": (), "stock": ("--tool-call-parser", "qwen3_coder", "--reasoning-parser", "qwen3")}
_NEW_TOOL_COUNTS = (21, 100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pace", type=positive, default=80, help="tokens a second for each request; default: 80")
    parser.add_argument("--rounds", type=positive, default=3)
    parser.add_argument("--concurrency", nargs="+", type=positive, default=[1, 8, 32])
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--parsers", nargs="*", choices=_FLAGS, default=list(_FLAGS))
    parser.add_argument("--level", choices=MASKED_LEVELS, default=DEFAULT_LEVEL)
    parser.add_argument("--no-drafts", action="store_true", help="leave out the server with drafts from the tools")
    parser.add_argument("--new-toolsets", type=positive, default=20, help="of each size; default: 20")
    parser.add_argument("--first-token-only", action="store_true", help="time the new toolsets, and no workload")
    arguments = parser.parse_args()
    settings = Settings(
        level=arguments.level,
        workloads=arguments.workloads,
        concurrency=arguments.concurrency,
        rounds=arguments.rounds,
        prompt=_scripted_prompt,
    )
    runs, new_tools = {}, {}
    for name in arguments.parsers:
        print(f"Starting vLLM with the {name} parser", file=sys.stderr)
        own = dataclasses.replace(settings, stock=name == "stock")
        with _masking_server((*THREE_DRAFTS, *_FLAGS[name]), own, arguments.pace) as server:
            senders = {count: Sender(server, dataclasses.replace(own, tool_count=count)) for count in _NEW_TOOL_COUNTS}
            new_tools[name] = {n: time_first_tokens(sender, arguments.new_toolsets) for n, sender in senders.items()}
            if not arguments.first_token_only:
                runs[name] = measure(server, own)
    result: Json = {"pace": arguments.pace, "runs": runs, "new_tools": new_tools}
    sections = [f"## A scripted model, paced at {arguments.pace} tokens/s"]
    sections += [f"### {name}\n\n{serving_tables(run)}" for name, run in runs.items()]
    if runs:
        sections.append(_headline(runs))
    if new_tools:
        sections.append(_first_tokens(new_tools, arguments.level))
    if not (arguments.no_drafts or arguments.first_token_only) and can_draft_from_tools():
        print("Starting vLLM with drafts from the tools", file=sys.stderr)
        with _masking_server(TOOL_DRAFTS, settings, arguments.pace) as server:
            result["drafts"] = measure(server, settings)
        heading = (
            f"### `suffix` drafts and our corrections, at {arguments.pace} passes a second\n\n"
            "Read the ratios alone: here a pass with drafts takes no longer than one without, unlike on a GPU."
        )
        sections.append(f"{heading}\n\n{serving_tables(result['drafts'])}")
    publish("paced", result, "\n\n".join(sections))


@contextlib.contextmanager
def _masking_server(flags: Sequence[str], settings: Settings, pace: int) -> Iterator[Server]:
    """It has served one request."""
    with scripted_server(*flags, vocabulary="qwen", pace=pace) as local:
        server = Server(local.url, timeout=120)
        _require_mask(server, settings)
        yield server


def _scripted_prompt(workload: Workload) -> str:
    return workload.prompt + script(workload.prose + "\n".join(render_call(*call) for call in workload.calls))


def _require_mask(server: Server, settings: Settings) -> None:
    """A mask that was not on would cost nothing, so make the model try a garbled tag."""
    attempts = script(drifted_call("start_timer", {"minutes": 1}, 0), render_call("start_timer", {"minutes": 10}))
    reply = server.chat(
        {
            "model": MODEL,
            "messages": [{"role": "user", "content": attempts}],
            "tools": [{**tool, "function": {**tool["function"], "strict": settings.stock}} for tool in WORK_TOOLS],
            "chat_template_kwargs": {"enable_thinking": False},
            "vllm_xargs": {"hermes_xml_constrain": settings.level},
            "max_tokens": 100,
        }
    )
    if [call.arguments.replace(" ", "") for call in reply.calls.values()] != ['{"minutes":10}']:
        raise CommandError(f"this server does not mask its calls, so there is nothing to measure: {reply}")


def _first_tokens(new_tools: Json, level: str) -> str:
    rows = [
        [count, sight, name, *first_token_cells(by_count[count][sight])]
        for sight in ("new", "repeated")
        for count in _NEW_TOOL_COUNTS
        for name, by_count in new_tools.items()
    ]
    heading = f"### The first token, unmasked / masked, ours at `{level}`"
    return f"{heading}\n\n{table(['Tools', 'Toolset', 'Parser', *FIRST_TOKEN_HEADINGS], rows)}"


def _headline(runs: dict[str, Json]) -> str:
    rows = [
        [
            *(row["concurrency"], name),
            " / ".join(figure(row[mode]["tokens_per_second"]) for mode in ("unmasked", "masked")),
            *(interval(row["ratio"]), interval(row["decoding_ratio"])),
        ]
        for name, run in runs.items()
        for row in run["overall"]
    ]
    header = [
        "At once",
        "Parser",
        "Decoding tokens/s, unmasked / masked",
        "Ratio (95% interval)",
        "Ratio, decoding only",
    ]
    return "### All workloads\n\n" + table(header, sorted(rows, key=lambda row: row[0]))


if __name__ == "__main__":
    run_script(main)
