"""Each agent: how it is set up, as in docs/agents.md, and how a model calls its tools."""

import json
import secrets
from pathlib import Path

import pytest

from benchmarks.scripted import MODEL
from tests.samples import call

TASK = "Do the job in this folder."
API_KEY = f"sk-{secrets.token_hex(32)}"
"""LiteLLM does not start without a key. The servers have none, and ignore it."""
_CONTEXT = 131072


def _save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def _lines(mark, text):
    return "".join(mark + line for line in text.splitlines(keepends=True))


def _edit_patch(path, old, new):
    return f"*** Begin Patch\n*** Update File: {path}\n@@\n{_lines('-', old)}{_lines('+', new)}*** End Patch"


def _write_command(path, text):
    return f"cat > {path} <<'EOF'\n{text}EOF"


class Agent:
    """`command` writes the settings, and returns the command line and its variables. The others return calls."""

    takes_parallel_calls = True
    survives_unknown_tool = True

    def command(self, installed, url, home):
        raise NotImplementedError

    def extras(self):
        """Calls that change no file, and bring out more of what this agent sends."""
        return []


class Opencode(Agent):
    def command(self, installed, url, home):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{url}/v1", "apiKey": API_KEY},
            "models": {MODEL: {"limit": {"context": _CONTEXT, "output": 32000}}},
        }
        settings = {"model": f"local/{MODEL}", "provider": {"local": provider}}
        _save(home / ".config/opencode/opencode.json", settings | {"permission": {"edit": "allow", "bash": "allow"}})
        downloads = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
        variables = {f"OPENCODE_DISABLE_{name}": "1" for name in downloads} | {"npm_config_offline": "true"}
        program = min(installed.glob("npm/node_modules/opencode-linux-*/bin/opencode"))
        return [program, "run", "--pure", TASK], variables

    def read(self, path, limit):
        return call("read", filePath=path, limit=limit)

    def write(self, path, text):
        return call("write", filePath=path, content=text)

    def edit(self, path, old, new):
        return call("edit", filePath=path, oldString=old, newString=new)

    def shell(self, command):
        return call("bash", command=command, description="A key that this tool does not declare")


class QwenCode(Agent):
    def command(self, installed, url, home):
        settings = {
            "security": {"auth": {"selectedType": "openai"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
            "memory": {"enableManagedAutoMemory": False},
        }
        _save(home / ".qwen/settings.json", settings)
        variables = {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": API_KEY, "OPENAI_MODEL": MODEL}
        return [installed / "npm/node_modules/.bin/qwen", "--yolo", TASK], variables

    def read(self, path, limit):
        return call("read_file", file_path=path, limit=limit)

    def write(self, path, text):
        return call("write_file", file_path=path, content=text)

    def edit(self, path, old, new):
        return call("edit", file_path=path, old_string=old, new_string=new)

    def shell(self, command):
        return call("run_shell_command", command=command, is_background="false")


class HermesAgent(Agent):
    def command(self, installed, url, home):
        model = {
            "provider": "custom",
            "default": MODEL,
            "base_url": f"{url}/v1",
            "api_key": API_KEY,
            "context_length": _CONTEXT,
        }
        no_downloads = {"tirith_enabled": False, "allow_lazy_installs": False}
        _save(home / ".hermes/config.yaml", {"model": model, "security": no_downloads})
        return [installed / "hermes/bin/hermes", "chat", "-q", TASK], {}

    def read(self, path, limit):
        return call("read_file", path=path, limit=limit)

    def write(self, path, text):
        return call("write_file", path=path, content=text)

    def edit(self, path, old, new):
        return call("patch", mode="replace", path=path, old_string=old, new_string=new)

    def shell(self, command):
        return call("terminal", command=command)


class ClaudeCode(Agent):
    def command(self, installed, url, home):
        variables = {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": API_KEY,
            "ANTHROPIC_MODEL": MODEL,
            "ANTHROPIC_DEFAULT_HAIKU_MODEL": MODEL,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(_CONTEXT),
            "ENABLE_TOOL_SEARCH": "true",
        }
        program = min(installed.glob("npm/node_modules/@anthropic-ai/claude-code-linux-*/claude"))
        return [program, "-p", TASK, "--permission-mode", "acceptEdits", "--allowedTools", "Bash"], variables

    def read(self, path, limit):
        return call("Read", file_path=path, limit=limit)

    def write(self, path, text):
        return call("Write", file_path=path, content=text)

    def edit(self, path, old, new):
        return call("Edit", file_path=path, old_string=old, new_string=new)

    def shell(self, command):
        return call("Bash", command=command)

    def extras(self):
        return [call("ToolSearch", query="select:NotebookEdit")]


class Codex(Agent):
    """With a model that it does not know, Codex does everything through the shell."""

    model = MODEL

    def command(self, installed, url, home):
        settings = f"""
            model = "{self.model}"
            model_provider = "local"
            model_context_window = {_CONTEXT}
            check_for_update_on_startup = false

            [model_providers.local]
            name = "local"
            base_url = "{url}/v1"
            wire_api = "responses"
            env_key = "LITELLM_MASTER_KEY"
        """
        _save(home / ".codex/config.toml", settings)
        program = installed / "npm/node_modules/.bin/codex"
        return [program, "exec", "--skip-git-repo-check", "--sandbox", "workspace-write", TASK], {
            "LITELLM_MASTER_KEY": API_KEY
        }

    def read(self, path, limit):
        return call("exec_command", cmd=f"cat {path}", max_output_tokens=limit)

    def write(self, path, text):
        return self.shell(_write_command(path, text))

    def edit(self, path, old, new):
        return self.shell(f"apply_patch <<'EOF'\n{_edit_patch(path, old, new)}\nEOF")

    def shell(self, command):
        return call("exec_command", cmd=command)


class CodexWithPatches(Codex):
    """By this name it sends `apply_patch`, a custom tool with a grammar, and a nameless `tool_search`."""

    model = "gpt-5.5"

    def write(self, path, text):
        return call("apply_patch", input=f"*** Begin Patch\n*** Add File: {path}\n{_lines('+', text)}*** End Patch")

    def edit(self, path, old, new):
        return call("apply_patch", input=_edit_patch(path, old, new))

    def extras(self):
        return [call("tool_search", query="agent")]


class CodexWithScripts(Codex):
    """By this name its tools come in an `additional_tools` item. A custom one, in a namespace, runs JavaScript."""

    model = "gpt-6-sol"
    takes_parallel_calls = False

    def read(self, path, limit):
        return self.shell(f"cat {path}")

    def shell(self, command):
        return call("functions__exec", input=f"await tools.exec_command({json.dumps({'cmd': command})});")


class Library(Agent):
    """A small program of ours, with four tools, on a library for agents."""

    def read(self, path, limit):
        return call("read", path=path, limit=limit)

    def write(self, path, text):
        return call("write", path=path, content=text)

    def edit(self, path, old, new):
        return call("edit", path=path, old=old, new=new)

    def shell(self, command):
        return call("shell", command=command)


class LangChain(Library):
    def __init__(self, route, strictness="lax"):
        self.arguments = route, strictness

    def command(self, installed, url, home):
        program = Path(__file__).with_name("langchain_agent.py")
        return [installed / "langchain/bin/python", "-I", program, url, MODEL, *self.arguments, TASK], {}


class PydanticAI(Library):
    def command(self, installed, url, home):
        program = Path(__file__).with_name("pydantic_agent.py")
        return [installed / "pydantic-ai/bin/python", "-I", program, url, MODEL, TASK], {}


class OpenAIAgents(Library):
    survives_unknown_tool = False

    def __init__(self, route, delivery, shape="alone"):
        self.arguments = route, delivery, shape

    def command(self, installed, url, home):
        program = Path(__file__).with_name("openai_agent.py")
        return [installed / "openai-agents/bin/python", "-I", program, url, MODEL, *self.arguments, TASK], {}


SDK_MODES = [(route, delivery) for route in ("chat", "responses") for delivery in ("whole", "streamed")]
AGENTS = {
    "opencode": Opencode(),
    "qwen-code": QwenCode(),
    "hermes-agent": HermesAgent(),
    "claude-code": ClaudeCode(),
    "codex": Codex(),
    "codex-patches": CodexWithPatches(),
    "codex-scripts": CodexWithScripts(),
    "langchain-chat": LangChain("chat"),
    "langchain-responses": LangChain("responses"),
    "langchain-messages": LangChain("messages"),
    "pydantic-ai": PydanticAI(),
    **{f"openai-agents-{route}-{delivery}": OpenAIAgents(route, delivery) for route, delivery in SDK_MODES},
}
# One agent for each route.
_BEHIND_LITELLM = ("opencode", "codex", "claude-code")

on_every_agent = pytest.mark.parametrize(
    ("name", "server"),
    [*((name, "agents_server") for name in AGENTS), *((name, "litellm") for name in _BEHIND_LITELLM)],
    indirect=["server"],
)
