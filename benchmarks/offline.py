"""The CPU time of `offline.chat` beside that of `LLM.chat`, on one `vllm.LLM` with the scripted model.

That model has no forward pass, so the ratio is the worst that a real one can show. `LLM.chat` takes one set of tools,
and so gets the first conversation's for all. Its prompts are as long. It also runs with a grammar that allows any text,
which is the least that a mask can cost in vLLM.
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

import psutil

from benchmarks.results import publish, run_script
from benchmarks.scripted import script, scripted_llm
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.tables import table
from hermes_xml.grammar import render_call
from hermes_xml.protocol.routes import Json

if TYPE_CHECKING:
    from vllm import LLM

_TOOLS_EACH = 5
_STEPS = {"a short call": 0, "a turn of real length": 8}
"""How many sentences of reasoning a turn has, and half as many lines in its command."""
_ANY_TEXT = json.dumps({"type": "structural_tag", "format": {"type": "any_text"}})
_COLUMNS = ("Turn", "Tokens", "LLM.chat, s", "Any text, ratio", "offline.chat, ratio", "Added to a token, µs")


def _tools(number: int) -> list[Json]:
    properties = {"command": {"type": "string"}, "seconds": {"type": "integer", "maximum": 10_000 + number}}
    schema = {"type": "object", "properties": properties, "required": ["command"]}
    functions = (
        {"name": f"run_{number:05}_{host}", "description": f"Run a command on host {host}.", "parameters": schema}
        for host in range(_TOOLS_EACH)
    )
    return [{"type": "function", "function": function} for function in functions]


def _conversation(number: int, steps: int) -> list[Json]:
    thought = " ".join(f"Step {step} of job {number} needs its log, so I should read that." for step in range(steps))
    command = "\n".join(f"tail -n 20 /var/log/job_{number}/step_{step}.log" for step in range(1 + steps // 2))
    call = render_call(f"run_{number:05}_0", {"command": command})
    return [{"role": "user", "content": "Check the job." + script(f"{thought}\n</think>\n\n{call}")}]


def _cpu_seconds(work: Callable[[], object]) -> float:
    """Of this process and of the engine's."""

    def spent() -> float:
        this = psutil.Process()
        return float(sum(sum(each.cpu_times()[:2]) for each in (this, *this.children(recursive=True))))

    before = spent()
    work()
    return spent() - before


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench-offline ARGS=", description=__doc__)
    parser.add_argument("--conversations", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="scripted-") as folder:
        llm = scripted_llm(Path(folder), "qwen", max_model_len=8192)
        rows = [_measure(llm, name, arguments.conversations, arguments.rounds) for name in _STEPS]
    publish("offline", [dict(zip(_COLUMNS, row, strict=True)) for row in rows], table(_COLUMNS, rows))


def _measure(llm: "LLM", name: str, count: int, rounds: int) -> list[str]:
    from vllm import SamplingParams
    from vllm.sampling_params import StructuredOutputsParams

    from hermes_xml.server.offline import chat

    params, tokens = SamplingParams(max_tokens=1024), []
    any_text = SamplingParams(max_tokens=1024, structured_outputs=StructuredOutputsParams(structural_tag=_ANY_TEXT))

    def one_round(numbers: range) -> tuple[float, float, float]:
        conversations = [_conversation(number, _STEPS[name]) for number in numbers]
        toolsets = [_tools(number) for number in numbers]

        def ours() -> None:
            replies = chat(llm, conversations, toolsets, params, use_tqdm=False)
            if [(each.calls[0].name, each.is_clean) for each in replies] != [(f"run_{n:05}_0", True) for n in numbers]:
                raise CommandError("the replies are not clean, or not in order")
            tokens.append(sum(len(each.output.token_ids) for each in replies))

        stock = partial(llm.chat, conversations, tools=toolsets[0], use_tqdm=False)
        return _cpu_seconds(partial(stock, params)), _cpu_seconds(partial(stock, any_text)), _cpu_seconds(ours)

    one_round(range(2))  # compiles the grammars
    times = [one_round(range(start, start + count)) for start in range(2, 2 + rounds * count, count)]
    stock, least, ours = (median(column) for column in zip(*times, strict=True))
    added = 1e6 * (ours - stock) / tokens[-1]
    ratios = (f"{seconds / stock:.2f}" for seconds in (least, ours))
    return [name, f"{tokens[-1] / count:.0f}", f"{stock:.1f}", *ratios, f"{added:.0f}"]


if __name__ == "__main__":
    run_script(main)
