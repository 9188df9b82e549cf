"""How much a run does, and the turns that it times."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.gpu.script import Script
from hermes_xml.grammar import render_call

BASH = {
    "type": "function",
    "function": {
        "name": "bash",
        "description": "Run a command in the shell.",
        "parameters": {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
    },
}
WITH_PROSE, CALL_ALONE = "with prose", "call alone"

_REASONING = (
    "The import stops at row 812 with a `ValueError`, so one line of the file must have a field too many. A quoted "
    "comma would not do that, as the reader handles quotes. It may be a stray separator in the notes column. Before I "
    "change the parser, I should count the fields on each line and look at those that differ from the header."
)
_PROSE = "I will look for malformed rows first."
_COMMAND = """cd /app/data && python3 - <<'EOF'
import csv
for row in csv.reader(open("orders.csv")):
    if len(row) < 9 or row[9:]:
        print(row)
EOF"""


@dataclass(frozen=True)
class Workload:
    turns: dict[str, Script]
    concurrency: Sequence[int]
    rounds: int
    mixed_requests: int
    mixed_at_once: int
    has_reasoning_loop: bool
    """It takes over 2,000 tokens to be one."""
    tool_count: int
    """In each new toolset, and beside the short calls."""
    short_calls: int

    @property
    def most_at_once(self) -> int:
        return max(*self.concurrency, self.mixed_at_once + self.has_reasoning_loop)

    @property
    def longest_request(self) -> int:
        """Of those that are timed, in tokens, with room for the prompt and the drafts."""
        return max(len(turn.tokens()) for turn in self.turns.values()) + 32


def _turns(reasoning: str, prose: str, command: str) -> dict[str, Script]:
    thought, call = f"{reasoning}\n</think>\n\n", render_call("bash", {"command": command})
    return {WITH_PROSE: Script(f"{thought}{prose}\n\n{call}"), CALL_ALONE: Script(thought + call)}


FULL = Workload(
    # Reasoning, values and prose have about the shares of Qwen3.6-27B's agent turns: 58, 35 and 3. These turns are
    # shorter than those, so their markup and the start of a request weigh more.
    turns=_turns(_REASONING, _PROSE, _COMMAND),
    concurrency=(1, 8, 32),
    rounds=2,
    mixed_requests=200,
    mixed_at_once=12,
    has_reasoning_loop=True,
    tool_count=21,
    short_calls=30,
)
REDUCED = Workload(
    turns=_turns("Look", "Now", "ls"),
    concurrency=(1,),
    rounds=1,
    mixed_requests=5,
    mixed_at_once=3,
    has_reasoning_loop=False,
    tool_count=2,
    short_calls=2,
)
"""For the CPU, where a step takes a fifth of a second."""
