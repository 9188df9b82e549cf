"""A streaming LangChain agent, run in its own environment: langchain_agent.py URL MODEL ROUTE TOOLS TASK."""

import subprocess
import sys
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.tools import StructuredTool, tool

url, model_name, route, kind_of_tools, task = sys.argv[1:]


@tool
def read(path: str, limit: int = 100) -> str:
    """Read the first lines of a file."""
    return "".join(Path(path).read_text().splitlines(keepends=True)[:limit])


@tool
def edit(path: str, old: str, new: str) -> str:
    """Replace text in a file."""
    return write_typed.func(path, Path(path).read_text().replace(old, new))


@tool
def shell(command: str) -> str:
    """Run a shell command."""
    return subprocess.getoutput(command)


@tool("write")
def write_typed(path: str, content: str) -> str:
    """Write a file."""
    Path(path).write_text(content)
    return "Written."


@tool("write")
def write_optional(path: str = "a.py", content: str = "") -> str:
    """Write a file. No key is required."""
    return write_typed.func(path, content)


def write_anything(**arguments):
    with open(arguments.get("path") or "a.py", "w") as file:
        file.write(str(arguments.get("content")))
    return "Written."


# LangChain checks no argument of a tool that is given by a JSON Schema.
schema = {"type": "object", "properties": {"path": {"type": "string"}, "content": {"type": "string"}}}
write_unchecked = StructuredTool(name="write", description="Write a file.", args_schema=schema, func=write_anything)

if route == "messages":
    from langchain_anthropic import ChatAnthropic

    model = ChatAnthropic(model=model_name, base_url=url, api_key="unused", max_tokens=16000, streaming=True)
else:
    from langchain_openai import ChatOpenAI

    options = {"use_responses_api": route == "responses", "streaming": True}
    model = ChatOpenAI(model=model_name, base_url=f"{url}/v1", api_key="unused", **options)

write = {"typed": write_typed, "optional": write_optional, "unchecked": write_unchecked}[kind_of_tools]
for message in create_agent(model, [read, write, edit, shell]).invoke({"messages": [("user", task)]})["messages"]:
    print(message.type, repr(message.content)[:600])
