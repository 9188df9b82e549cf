"""Install the agents from their makers' packages, without running any of them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

FOLDER_VARIABLE = "AGENTS_DIR"

_NODE = 22
_NPM_PACKAGES = (
    "opencode-ai@1.19.5",
    "@qwen-code/qwen-code@0.24.4",
    "@openai/codex@0.177.3",
    "@anthropic-ai/claude-code@2.1.358",
)
_ENVIRONMENTS = {
    "hermes": ("hermes-agent==0.19.0",),
    "langchain": ("langchain==1.7.1", "langchain-openai==1.8.11", "langchain-anthropic==1.9.3"),
    "pydantic-ai": ("pydantic-ai-slim[openai]==2.82.0",),
    "openai-agents": ("openai-agents==0.28.0", "openai==3.76.1"),
    "litellm": ("litellm[proxy]==1.108.22",),
}
_TEMPLATES = "trl==1.20.0"


def install(folder):
    stamp, wanted = folder / "installed", repr((_NODE, _NPM_PACKAGES, _ENVIRONMENTS, _TEMPLATES))
    if stamp.exists() and stamp.read_text() == wanted:
        return
    _provide_node(folder / "node")
    # A package's install script may start the agent.
    npm = ("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", folder / "npm")
    _run(*npm, *_NPM_PACKAGES, path=folder / "node" / "bin")
    uv = (sys.executable, "-m", "uv")
    for name, packages in _ENVIRONMENTS.items():
        _run(*uv, "venv", "--allow-existing", "--python", sys.executable, folder / name)
        _run(*uv, "pip", "install", "--python", folder / name / "bin" / "python", *packages)
    _run(*uv, "pip", "install", "--python", sys.executable, "--no-deps", "--target", folder / "trl", _TEMPLATES)
    stamp.write_text(wanted)


def _provide_node(prefix):
    """Link the system's Node.js if it is new enough, or else take conda-forge's."""
    link = prefix / "bin" / "node"
    if link.exists():
        return
    node = shutil.which("node")
    if node and int(subprocess.check_output([node, "-p", "parseInt(process.versions.node)"])) >= _NODE:
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(node)
    elif shutil.which("micromamba"):
        _run("micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "-c", "conda-forge", f"nodejs={_NODE}")
    else:
        sys.exit(f"The agents need Node.js {_NODE} or newer. Put it on the PATH, or micromamba, which can fetch it.")


def _run(*command, path=Path(sys.executable).parent):
    environment = {**os.environ, "PATH": f"{path}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run([str(word) for word in command], env=environment, check=True)
