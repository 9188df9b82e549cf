"""An agent on the OpenAI Agents SDK, run in its own environment: openai_agent.py URL MODEL ROUTE DELIVERY SHAPE TASK.

The SDK sets `strict` by itself. In the shape `team` the agent can hand off to a second, and both have an `output_type`.
"""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import agents
from openai import AsyncOpenAI
from pydantic import BaseModel

url, model_name, route, delivery, shape, task = sys.argv[1:]


@agents.function_tool
def read(path: str, limit: int = 100) -> str:
    """Read the first lines of a file."""
    return "".join(Path(path).read_text().splitlines(keepends=True)[:limit])


@agents.function_tool
def edit(path: str, old: str, new: str) -> str:
    """Replace text in a file."""
    Path(path).write_text(Path(path).read_text().replace(old, new))
    return "Edited."


@agents.function_tool
def shell(command: str) -> str:
    """Run a shell command."""
    return subprocess.getoutput(command)


@agents.function_tool
def write(path: str, content: str) -> str:
    """Write a file."""
    Path(path).write_text(content)
    return "Written."


@agents.function_tool
def clear() -> str:
    """Empty a.py. With no parameters, there is nothing that the SDK could check."""
    Path("a.py").write_text("")
    return "Cleared."


async def write_anything(_, text):
    arguments = json.loads(text)
    Path(str(arguments.get("path"))).write_text(str(arguments.get("content")))
    return "Written."


# The SDK checks no argument of a tool that is built by hand.
write_unchecked = agents.FunctionTool("write_unchecked", "Write a file.", write.params_json_schema, write_anything)


class Report(BaseModel):
    files: int


async def main():
    agents.set_tracing_disabled(True)
    kind = agents.OpenAIResponsesModel if route == "responses" else agents.OpenAIChatCompletionsModel
    model = kind(model_name, AsyncOpenAI(base_url=f"{url}/v1", api_key="unused"))
    agent = agents.Agent("worker", model=model, tools=[read, write, edit, shell, clear, write_unchecked])
    if shape == "team":
        reviewer = agent.clone(name="reviewer", output_type=Report)
        agent = agent.clone(output_type=Report, handoffs=[reviewer])
    if delivery == "streamed":
        result = agents.Runner.run_streamed(agent, task)
        async for _ in result.stream_events():
            pass
    else:
        result = await agents.Runner.run(agent, task)
    print(f"{result.last_agent.name}: {result.final_output!r}")


asyncio.run(main())
