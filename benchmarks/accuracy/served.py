"""Greedy replies from any server, through the chat API."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from benchmarks.accuracy.grading import Attempt, Trial
from benchmarks.accuracy.questions import after_examples
from benchmarks.bfcl import Task
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.terminal import one_line
from hermes_xml.grammar import Level
from hermes_xml.protocol.refused_call import REFUSED_NAME


@dataclass(frozen=True)
class ServedModel:
    server: Server
    name: str
    max_tokens: int
    with_examples: bool
    thinking: bool
    drifted: bool = False

    def trials(self, tasks: Sequence[Task], levels: Sequence[Level]) -> Iterator[Trial]:
        """One request at a time, since a batch can change a greedy reply."""
        for task in tasks:
            yield task, {level: self._attempt(task, level) for level in levels}

    def _attempt(self, task: Task, level: Level) -> Attempt:
        completion = self.server.chat(
            {
                "model": self.name,
                "messages": after_examples(task, self.drifted) if self.with_examples else task.messages,
                "tools": task.tools,
                "parallel_tool_calls": False,
                "temperature": 0,
                "max_tokens": self.max_tokens,
                "chat_template_kwargs": {"enable_thinking": self.thinking},
                "vllm_xargs": {"hermes_xml_constrain": level},
            }
        )
        if fault := completion.error or completion.broken:
            raise CommandError(f"{self.server.url} failed on {task.name} at `{level}`: {one_line(fault, 400)}")
        calls = [(call.name, call.arguments) for call in completion.calls.values() if call.name != REFUSED_NAME]
        return Attempt(calls, [str(problem.get("code")) for problem in completion.problems], completion.content)


def choose_model(server: Server, name: str | None) -> str:
    served = list(server.models())
    if not served or name not in (None, *served):
        raise CommandError(f"{server.url} does not serve {name or 'any model'}; it has: {one_line(', '.join(served))}")
    return name or served[0]
