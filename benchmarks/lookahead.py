"""How much of a call the grammar could draft by itself, with no forward pass.

Before each token, xgrammar's `find_jump_forward_string` is tokenized and offered as drafts. A draft counts if it is
the token that the call really has there. The gains are computed, not measured on a server.
"""

import argparse
from itertools import takewhile
from pathlib import Path
from typing import Any

import xgrammar

from benchmarks.corpus import FILE_HELP, Case, read_cases
from benchmarks.engines import encode, new_compiler, tokenizer
from benchmarks.results import publish, run_script
from hermes_xml.cli.chat import Json
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.overhead.report import table
from hermes_xml.cli.progress import progress
from hermes_xml.grammar import ToolError, Turn, read_tools, render_call
from hermes_xml.logits import build_mask

_TURNS = {
    "types, auto": Turn(),
    "schema, auto": Turn(level="schema"),
    "schema, required": Turn(level="schema", required=True),
}
_DRAFTS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE", help=FILE_HELP)
    parser.add_argument("--acceptance", type=float, default=0.8, help="assumed for each MTP draft; default: 0.8")
    arguments = parser.parse_args()
    if not 0 <= arguments.acceptance <= 1:
        parser.error("--acceptance must be from 0 to 1")
    cases, result = read_cases(arguments.file), {}
    with progress(len(_TURNS)) as steps:
        for name, turn in _TURNS.items():
            steps.begin(name)
            result[name] = _figures(_forced_runs(cases, turn), arguments.acceptance)
    header = ["Turn", "Calls", "Tokens", "Forced", "Gain with no MTP", f"Gain over MTP at {arguments.acceptance:g}"]
    rows = [
        [name, r["calls"], f"{r['tokens']:,}", f"{r['forced']:.1%}", f"{r['gain']:.2f}", f"{r['gain_over_mtp']:.2f}"]
        for name, r in result.items()
    ]
    publish("lookahead", result, f"## Look ahead\n\n{table(header, rows)}")


def _forced_runs(cases: list[Case], turn: Turn) -> list[list[int]]:
    """For each call that its grammar accepts, how many tokens the grammar would draft rightly from each position."""
    compiler, runs = new_compiler(), []
    for case in cases:
        try:
            compiled = compiler.compile_grammar(build_mask(read_tools(case.tools), turn).ebnf)
        except ToolError:
            continue
        runs += [run for call in case.calls if (run := _follow(compiled, render_call(call["name"], call["arguments"])))]
    if not runs:
        raise CommandError("the file has no call that fits its tools")
    return runs


def _follow(compiled: Any, text: str) -> list[int] | None:
    matcher, tokens, run = xgrammar.GrammarMatcher(compiled), [*encode(text), tokenizer().eos_token_id], []
    for position, token in enumerate(tokens):
        try:
            drafts = encode(matcher.find_jump_forward_string())
        except UnicodeDecodeError:  # The forced text starts or ends inside a character.
            drafts = []
        matches = (draft == real for draft, real in zip(drafts, tokens[position:], strict=False))
        run.append(sum(takewhile(bool, matches)))
        if not matcher.accept_token(token):
            return None
    return run


def _figures(runs: list[list[int]], acceptance: float) -> Json:
    tokens = sum(map(len, runs))
    mtp_alone = sum(expected_steps([0] * len(run), acceptance) for run in runs)
    return {
        "calls": len(runs),
        "tokens": tokens,
        "forced": sum(count > 0 for run in runs for count in run) / tokens,
        "gain": tokens / sum(expected_steps(run, 0) for run in runs),
        "gain_over_mtp": mtp_alone / sum(expected_steps(run, acceptance) for run in runs),
    }


def expected_steps(forced: list[int], acceptance: float) -> float:
    """Forward passes for a call, when each checks three drafts: first the grammar's, then a draft head's."""
    steps = [0.0] * (len(forced) + _DRAFTS + 1)
    for position in reversed(range(len(forced))):
        reached, steps[position] = 1.0, 1.0
        for accepted in range(_DRAFTS + 1):
            next_too = 0 if accepted == _DRAFTS else 1 if accepted < forced[position] else acceptance
            steps[position] += reached * (1 - next_too) * steps[position + accepted + 1]
            reached *= next_too
    return steps[0]


if __name__ == "__main__":
    run_script(main)
