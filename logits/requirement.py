"""Which xgrammar this environment needs, read from the packages' metadata with nothing heavy imported.

xgrammar is no plain dependency of ours: the one release that serves vLLM 0.20 to 0.25 asks for transformers 4, though
it runs beside 5. An installer that heeded that would move transformers back, or give up.
"""

import shlex
import shutil
import sys
from importlib.metadata import PackageNotFoundError, distribution, version

from packaging.version import Version

_OLDEST = Version("0.2.5")
"""The first that reads Lark."""

# The newest tested xgrammar that loads with each apache-tvm-ffi, which vLLM pins. Newest first.
_RELEASES = ((Version("0.1.11"), "0.2.9"), (Version("0.1.10"), "0.2.7"), (Version("0.1.9"), "0.2.5.post1"))


def upgrade_command() -> list[str] | None:
    """The command that gives this environment a usable xgrammar, or None if it has one."""
    installed, ffi = _version_of("xgrammar"), _version_of("apache-tvm-ffi")
    if installed is not None and installed >= _OLDEST:
        return None
    release = next((release for needed, release in _RELEASES if ffi is not None and ffi >= needed), None)
    if installed is None or release is None:  # no vLLM of ours is here, so there are no pins to keep
        return [*_installer(), f"xgrammar>={_OLDEST}"]
    return [*_installer(), "--no-deps", f"xgrammar=={release}"]


def require_xgrammar() -> None:
    if command := upgrade_command():
        found = f"this environment has {_version_of('xgrammar') or 'none'}"
        raise ImportError(
            f"the hermes-xml mask needs xgrammar {_OLDEST} or later, and {found}. Run: {shlex.join(command)}"
        )


def _version_of(package: str) -> Version | None:
    try:
        return Version(version(package))
    except PackageNotFoundError:
        return None


def _installer() -> list[str]:
    """The one that installed us, as it is known to reach an index. uv's environments have no pip."""
    if shutil.which("uv") and _installed_by() != "pip":
        return ["uv", "pip", "install", "--python", sys.executable]
    return [sys.executable, "-m", "pip", "install"]


def _installed_by() -> str:
    try:
        return (distribution("hermes-xml").read_text("INSTALLER") or "").strip()
    except PackageNotFoundError:
        return ""
