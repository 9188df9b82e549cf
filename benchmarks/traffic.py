"""Replay recorded conversations through the parser, the masks and the rules that end loops and runaway reasoning.

No model runs: this shows what the plugin would have done to each turn, and not what the model would then have written.
"""

import argparse
import time
import tracemalloc
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import xgrammar

from benchmarks import engines
from benchmarks.conversations import FILE_HELP, Conversation, Reply, read_conversations
from benchmarks.results import publish, run_script
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.machine import describe_machine, machine_line
from hermes_xml.cli.progress import progress
from hermes_xml.cli.tables import figure, table
from hermes_xml.grammar import Level, ReasoningState, ToolError, Toolset, read_tools
from hermes_xml.grammar.format.tags import THINK
from hermes_xml.logits import build_mask
from hermes_xml.logits.closing_matcher import ClosingMatcher
from hermes_xml.logits.watch import Limits, Spelling, TurnWatch
from hermes_xml.parsing import Code, parse
from hermes_xml.protocol.options import Options
from hermes_xml.protocol.repeats import call_key, next_in_cycle
from hermes_xml.protocol.tools import ToolChoice

Encode = Callable[[str], list[int]]

# What each level promises to let through. A block is wrong unless the parser finds some other problem in the turn.
_PASSED_ON: dict[Level, set[Code]] = {
    "form": {"undeclared_tool", "undeclared_key", "missing_key", "wrong_type", "invalid_value"},
    "types": {"undeclared_tool"},
    "schema": set(),
}
# Text that is tokenized again can come out a little shorter than the model wrote it.
_AT_THE_LIMIT = 0.98
_TIMED_TOKENS = 100_000
_TIMED_AT_ONCE = 256
_STRIDE = 20  # conversations to a step of the progress bar
# The counts for which the results name each turn.
_LISTED = ("changed turns", "failed turns", "blocked", "wrongly blocked", "runaways", "touched by", "repeated turns")


@dataclass(frozen=True)
class Settings:
    max_tokens: int = 16384
    mask_every: int = 1


@dataclass(frozen=True)
class RecordedTurn:
    conversation: Conversation
    toolset: Toolset
    reply: Reply
    tokens: list[int]
    reasoning_tokens: int

    @property
    def message(self) -> Json:
        return self.conversation.messages[self.reply.position]

    @property
    def reasoning(self) -> ReasoningState:
        return "open" if self.reply.starts_in_reasoning else "optional"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("file", nargs="?", type=Path, metavar="FILE", help=FILE_HELP)
    add("--max-tokens", type=int, default=Settings.max_tokens, metavar="N", help="as recorded; default: %(default)s")
    add("--mask-every", type=int, default=Settings.mask_every, metavar="N", help="mask only every Nth turn")
    arguments = parser.parse_args()
    if arguments.file is None:
        raise CommandError(f"Name a file: make bench-traffic ARGS=FILE\nIt holds {FILE_HELP}. See docs/traffic.md.")
    if min(arguments.max_tokens, arguments.mask_every) < 1:
        raise CommandError("--max-tokens and --mask-every must be at least 1")
    conversations = read_conversations(arguments.file)
    settings = Settings(arguments.max_tokens, arguments.mask_every)
    result = measure(conversations, settings, engines.vocabulary(), engines.encode)
    publish("traffic", result, report(result))


def measure(conversations: list[Conversation], settings: Settings, vocabulary: Any, encode: Encode) -> Json:
    """`vocabulary` is xgrammar's view of the tokenizer that `encode` uses."""
    spelling = Spelling(vocabulary.decoded_vocab, encode, vocabulary.stop_token_ids[0])
    models: dict[str, Counter[str]] = defaultdict(Counter)
    turns: list[RecordedTurn] = []
    findings = []
    with progress(len(conversations[::_STRIDE])) as steps:
        for number, conversation in enumerate(conversations):
            if number % _STRIDE == 0:
                steps.begin(conversation.where)
            counts = models[conversation.model or "unnamed"]
            repeats_before = counts["repeated turns"]
            for turn in _turns_of(conversation, encode):
                found = _replay(turn, spelling, settings.max_tokens, masked=len(turns) % settings.mask_every == 0)
                turns.append(turn)
                counts.update(found)
                if listed := [name for name, count in found.items() if count and name.startswith(_LISTED)]:
                    findings.append({"where": conversation.where, "message": turn.reply.position, "counted": listed})
            counts.update({"conversations": 1, "repeating conversations": counts["repeated turns"] > repeats_before})
    if not turns:
        raise CommandError('no conversation has both "tools" and an assistant message, so the plugin would mask none')
    return {
        "machine": describe_machine(),
        "max_tokens": settings.max_tokens,
        "longest_turn": max(len(turn.tokens) for turn in turns),
        "models": {model: +counts for model, counts in models.items() if counts["turns"]},
        "steps": list(_step_costs(turns, spelling, vocabulary)),
        "memory": _memory(turns, spelling),
        "findings": findings,
    }


def _turns_of(conversation: Conversation, encode: Encode) -> Iterator[RecordedTurn]:
    if not conversation.tools:
        return
    try:
        toolset = read_tools(conversation.tools)
    except ToolError as error:
        raise CommandError(f"{conversation.where}: {error}") from error
    for reply in conversation.replies:
        reasons = reply.starts_in_reasoning or reply.text.lstrip().startswith(THINK.open)
        reasoning = reply.text.partition(THINK.close)[0] if reasons else ""
        yield RecordedTurn(conversation, toolset, reply, encode(reply.text), len(encode(reasoning)))


def _replay(turn: RecordedTurn, spelling: Spelling, max_tokens: int, masked: bool) -> dict[str, int]:
    """What one turn adds to its model's counts."""
    at_the_limit = _AT_THE_LIMIT * max_tokens
    counts = {"turns": 1, "tokens": len(turn.tokens)}
    closed_at, reason = _forced_close(turn, spelling, max_tokens)
    is_cut = len(turn.tokens) >= at_the_limit
    if is_cut and not turn.message.get("tool_calls"):
        # What a close near the limit keeps back is for the answer, and so not saved.
        saved = 0 if reason == "reasoning_limit" else len(turn.tokens) - closed_at
        counts |= {"runaways": 1, "runaway tokens": len(turn.tokens)}
        return counts | {f"caught by {reason}": 1, f"saved by {reason}": saved}
    if reason:
        end = turn.reasoning_tokens if reason.startswith("reasoning") else len(turn.tokens)
        counts |= {f"touched by {reason}": 1, f"lost by {reason}": max(0, end - closed_at)}
    return counts | _read_back(turn, masked, is_cut)


def _forced_close(turn: RecordedTurn, spelling: Spelling, max_tokens: int) -> tuple[int, str | None]:
    """After how many tokens the mask would force a close, and why."""
    watch = TurnWatch(spelling, Limits(max_tokens=max_tokens), turn.reasoning)
    for position, token in enumerate(turn.tokens):
        if watch.choices:
            return position, watch.reasons[position]
        watch.push(token)
    return len(turn.tokens), None


def _read_back(turn: RecordedTurn, masked: bool, cut: bool) -> dict[str, int]:
    parsed = parse(turn.reply.text, turn.toolset, reasoning=turn.reasoning, cut=cut)
    calls = [call_key(call.name, call.arguments) for call in parsed.calls]
    failed = not all(problem.repaired for problem in parsed.problems)
    history = turn.conversation.messages[: turn.reply.position]
    counts: dict[str, int] = {
        "failed turns": failed,
        "repaired turns": bool(parsed.problems) and not failed,
        "repeated turns": bool(calls) and calls[0] in next_in_cycle(history),
    }
    if turn.message.get("raw") is None:  # Raw text has no known reading.
        functions = [call["function"] for call in turn.message.get("tool_calls") or []]
        recorded = [call_key(function["name"], function.get("arguments") or {}) for function in functions]
        equal = calls == recorded
        counts |= {"calls": len(recorded), "equal calls": len(recorded) if equal else 0, "changed turns": not equal}
    if masked:
        counts["masked turns"] = 1
        for level, passed_on in _PASSED_ON.items():
            should_pass = all(problem.code in passed_on for problem in parsed.problems)
            counts[f"{'wrongly blocked' if should_pass else 'blocked'} at {level}"] = not _allows(turn, level, cut)
    return counts


def _allows(turn: RecordedTurn, level: Level, cut: bool) -> bool:
    matcher = xgrammar.GrammarMatcher(_compiled_for_text(_ebnf(turn, level)))
    return bool(matcher.accept_string(turn.reply.text) and (cut or matcher.is_completed()))


def _ebnf(turn: RecordedTurn, level: Level) -> str:
    served = Options(level=level).turn(ToolChoice([]), parallel=True)
    try:
        return build_mask(turn.toolset, replace(served, reasoning=turn.reasoning), special_tokens=()).ebnf
    except ToolError as error:
        raise CommandError(f"{turn.conversation.where}: {error}") from error


@lru_cache(maxsize=64)
def _compiled_for_text(ebnf: str) -> Any:
    """Whether text fits does not depend on the vocabulary, and a real one takes far longer to compile for."""
    return xgrammar.GrammarCompiler(xgrammar.TokenizerInfo(["a"]), max_threads=1).compile_grammar(ebnf)


def _step_costs(turns: list[RecordedTurn], spelling: Spelling, vocabulary: Any) -> Iterator[Json]:
    """CPU time of a mask step with the watch and without, in the longest reasoning and the longest calls."""
    compiler = xgrammar.GrammarCompiler(vocabulary, max_threads=1)
    bitmask = xgrammar.allocate_token_bitmask(1, vocabulary.vocab_size)
    spans: dict[str, Callable[[RecordedTurn], range]] = {
        "prose": lambda turn: range(turn.reasoning_tokens),
        "code": lambda turn: range(turn.reasoning_tokens, len(turn.tokens) if turn.message.get("tool_calls") else 0),
    }
    for kind, span_of in spans.items():
        timed, seconds = 0, {"off": 0.0, "on": 0.0}
        for turn in sorted(turns, key=lambda turn: -len(span_of(turn))):
            span = span_of(turn)
            if timed >= _TIMED_TOKENS or not span:
                break
            compiled = compiler.compile_grammar(_ebnf(turn, Options().level))
            watched = ClosingMatcher(
                xgrammar.GrammarMatcher(compiled), TurnWatch(spelling, Limits(), turn.reasoning), turn.reasoning
            )
            matchers = {"off": xgrammar.GrammarMatcher(compiled), "on": watched}
            if _forced_close(turn, spelling, max_tokens=0)[1] or not _all_accept(matchers, turn.tokens[: span.start]):
                continue
            for start in span[::_TIMED_AT_ONCE]:  # by turns, so that the machine's changes of speed hit both alike
                tokens = turn.tokens[start : min(start + _TIMED_AT_ONCE, span.stop)]
                for name, matcher in matchers.items():
                    seconds[name] += _seconds(matcher, tokens, bitmask)
            timed += len(span)
        if timed and seconds["off"]:
            yield {
                "text": kind,
                "tokens": timed,
                **{f"{name}_us": 1e6 * each / timed for name, each in seconds.items()},
            }


def _all_accept(matchers: dict[str, Any], tokens: list[int]) -> bool:
    return all(matcher.accept_token(token) for matcher in matchers.values() for token in tokens)


def _seconds(matcher: Any, tokens: list[int], bitmask: Any) -> float:
    started = time.thread_time()
    for token in tokens:
        matcher.fill_next_token_bitmask(bitmask, 0)
        matcher.accept_token(token)
    return time.thread_time() - started


def _memory(turns: list[RecordedTurn], spelling: Spelling) -> Json:
    """What the watch holds for one long turn, made of reasoning that never loops. Each new run costs an entry."""
    sound = (turn for turn in turns if turn.message.get("tool_calls"))
    tokens = list(islice((token for turn in sound for token in turn.tokens[: turn.reasoning_tokens]), _TIMED_TOKENS))
    tracemalloc.start()
    watch = TurnWatch(spelling, Limits(), "open")
    for token in tokens:
        watch.push(token)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return {"tokens": len(tokens), "megabytes": held / 1e6}


# Each column's heading, and what it shows of a model's counts.
_Columns = dict[str, Callable[[Counter[str]], str]]

_CALLS: _Columns = {
    "Turns": lambda counts: f"{counts['turns']:,}",
    "Calls read back equal": lambda counts: _of(counts, "equal calls", "calls"),
    "Turns repaired": lambda counts: f"{counts['repaired turns']:,}",
    "Failed": lambda counts: f"{counts['failed turns']:,}",
    "Masked": lambda counts: f"{counts['masked turns']:,}",
    "Wrong blocks": lambda counts: _by_level(counts, "wrongly blocked"),
    "Other blocks": lambda counts: _by_level(counts, "blocked"),
}
_RUNAWAYS: _Columns = {
    "Runaways": lambda counts: f"{counts['runaways']:,}",
    "Their tokens": lambda counts: _share(counts, "runaway tokens"),
}
_CLOSES = {
    "reasoning_loop": "A loop in the reasoning",
    "reasoning_limit": "Reasoning near the limit",
    "answer_loop": "A loop in the answer",
    "value_loop": "A loop in a value",
    "call_cycle": "A cycle of calls",
}
_REPEATS: _Columns = {
    "Turns with `repeated_turn`": lambda counts: f"{counts['repeated turns']:,}",
    "Conversations": lambda counts: _of(counts, "repeating conversations", "conversations"),
}


def report(result: Json) -> str:
    parts = [
        "## Recorded traffic, replayed",
        f"The limit is taken to be {result['max_tokens']:,} tokens, and the longest turn has {result['longest_turn']:,}"
        f". Blocks are at {' / '.join(_PASSED_ON)}.",
    ]
    for columns in (_CALLS, _RUNAWAYS, _REPEATS):
        rows = [[model, *(cell(counts) for cell in columns.values())] for model, counts in result["models"].items()]
        parts.append(table(["Model", *columns], rows))
    closes = [
        [model, words, *_closed(counts, reason)]
        for model, counts in result["models"].items()
        if any(name.startswith(("runaways", "touched by")) for name in counts)
        for reason, words in _CLOSES.items()
    ]
    parts.append(table(["Model", "Close", "Runaways caught", "Tokens saved", "Sound turns hit", "They lose"], closes))
    steps = [
        [
            step["text"],
            f"{step['tokens']:,}",
            *map(figure, (step["off_us"], step["on_us"], step["on_us"] / step["off_us"])),
        ]
        for step in result["steps"]
    ]
    parts.append(table(["Text", "Tokens", "A mask step, µs", "With the watch", "Ratio"], steps))
    memory = result["memory"]
    parts.append(f"The watch holds {figure(memory['megabytes'])} MB for a turn of {memory['tokens']:,} tokens.")
    parts.append(machine_line(result["machine"]))
    return "\n\n".join(parts)


def _closed(counts: Counter[str], reason: str) -> list[str]:
    caught, touched, lost = (f"{counts[f'{name} by {reason}']:,}" for name in ("caught", "touched", "lost"))
    return [caught, _share(counts, f"saved by {reason}"), touched, lost]


def _of(counts: Counter[str], part: str, whole: str) -> str:
    return f"{counts[part]:,} of {counts[whole]:,}" if counts[whole] else "-"


def _share(counts: Counter[str], part: str) -> str:
    return f"{counts[part] / counts['tokens']:.1%}" if counts["tokens"] else "-"


def _by_level(counts: Counter[str], verdict: str) -> str:
    return " / ".join(str(counts[f"{verdict} at {level}"]) for level in _PASSED_ON)


if __name__ == "__main__":
    run_script(main)
