"""A pydantic-ai agent, run in its own environment: pydantic_agent.py URL MODEL TASK. It sets `strict` by itself."""

import subprocess
import sys
from pathlib import Path

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

url, model_name, task = sys.argv[1:]
agent = Agent(OpenAIChatModel(model_name, provider=OpenAIProvider(base_url=f"{url}/v1", api_key="unused")))


@agent.tool_plain
def read(path: str, limit: int = 100) -> str:
    """Read the first lines of a file."""
    return "".join(Path(path).read_text().splitlines(keepends=True)[:limit])


@agent.tool_plain
def write(path: str, content: str) -> str:
    """Write a file."""
    Path(path).write_text(content)
    return "Written."


@agent.tool_plain
def edit(path: str, old: str, new: str) -> str:
    """Replace text in a file."""
    return write(path, Path(path).read_text().replace(old, new))


@agent.tool_plain
def shell(command: str) -> str:
    """Run a shell command."""
    return subprocess.getoutput(command)


print(agent.run_sync(task).all_messages())
