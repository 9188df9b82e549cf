"""What the scripted model writes for an agent, and what is left when the agent has ended."""

from dataclasses import dataclass

from benchmarks.scripted import load_tokenizer
from hermes_xml.protocol.refused_call import REFUSED_NAME
from tests.agents.prompter import Step
from tests.agents.rereading import prompts_for

SOURCE = "def f():\n    return 1\n# end\n"
"""What a.py holds at the start."""
LONG = "".join(f'line {number}: x = "<b>{number**2}</b>" \\ ok\n' for number in range(120))
THOUGHT = "A call starts with `<tool_call>`.\n</think>\n\n"
DONE = Step((f"{THOUGHT}All done.",))


def turn(*calls, **mishaps):
    return Step((THOUGHT + "\n".join(calls),), **mishaps)


@dataclass
class Outcome:
    exit_code: int
    output: str
    turns: list
    files: dict
    requests: list

    def exchange(self, server, number):
        """That turn, and all that follows it, as the model reads them in its next prompt."""
        (prompt,) = prompts_for(server, [self.requests[number + 1]])
        text = load_tokenizer("qwen").decode(prompt, skip_special_tokens=False)
        written, _, results = text.split("<|im_start|>assistant\n")[-2].partition("<|im_end|>")
        return written, results

    def check_refusal(self, server, number, written, why):
        """The next prompt shows that turn's call as it was written, and only our notice as its result."""
        shown, results = self.exchange(server, number)
        assert written in shown and REFUSED_NAME not in shown
        result = results.partition("<tool_response>\n")[2].partition("\n</tool_response>")[0]
        assert result.startswith(f"This call was not run. {why}")
