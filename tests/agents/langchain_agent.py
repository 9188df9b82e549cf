"""A streaming LangChain agent, run in its own environment: langchain_agent.py URL MODEL ROUTE STRICTNESS TASK."""

import subprocess
import sys
from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.tools import StructuredTool, tool

url, model_name, route, strictness, task = sys.argv[1:]


@tool
def read(path: str, limit: int = 100) -> str:
    """Read the first lines of a file."""
    return "".join(Path(path).read_text().splitlines(keepends=True)[:limit])


@tool
def edit(path: str, old: str, new: str) -> str:
    """Replace text in a file."""
    return write_anything(path=path, content=Path(path).read_text().replace(old, new))


@tool
def shell(command: str) -> str:
    """Run a shell command."""
    return subprocess.getoutput(command)


def write_anything(**arguments):
    """Whatever it is given, it leaves a file."""
    Path(str(arguments.get("path"))).write_text(str(arguments.get("content")))
    return "Written."


@wrap_model_call
def strict_tools(request, handler):
    return handler(request.override(model_settings={"strict": True}))


# LangChain checks no argument of a tool that is given by a JSON Schema.
schema = {"type": "object", "properties": {"path": {"type": "string"}, "content": {"type": "string"}}}
write = StructuredTool(name="write", description="Write a file.", args_schema=schema, func=write_anything)

if route == "messages":
    from langchain_anthropic import ChatAnthropic

    model = ChatAnthropic(model=model_name, base_url=url, api_key="unused", max_tokens=16000, streaming=True)
else:
    from langchain_openai import ChatOpenAI

    options = {"use_responses_api": route == "responses", "streaming": True}
    model = ChatOpenAI(model=model_name, base_url=f"{url}/v1", api_key="unused", **options)

agent = create_agent(model, [read, write, edit, shell], middleware=[strict_tools] if strictness == "strict" else [])
for message in agent.invoke({"messages": [("user", task)]})["messages"]:
    print(message.type, repr(message.content)[:600])
