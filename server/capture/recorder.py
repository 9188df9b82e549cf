"""Decide which turns to capture, and join each to the request that it answers."""

import json
import os
import platform
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from functools import cache, partial
from importlib import metadata
from pathlib import Path

from hermes_xml import __version__
from hermes_xml.protocol.capture import UNFINISHED, Capture, Generation, Refusal
from hermes_xml.protocol.routes import Route, json_object
from hermes_xml.server.capture.credentials import remove_secrets
from hermes_xml.server.capture.store import Store

FOLDER_VARIABLE = "HERMES_XML_CAPTURE"
SIZE_VARIABLE = "HERMES_XML_CAPTURE_MB"

_DEFAULT_MEGABYTES = "256"
_TELLING_REPAIRS = ("reasoning_loop", "reasoning_limit")
_LONGEST_MESSAGE = 4000
_NOT_AN_OBJECT = "the body is not a JSON object"


def store_from_environment() -> Store | None:
    """None unless capture is on. A bad setting raises ValueError, so that it stops the server from starting."""
    folder = os.environ.get(FOLDER_VARIABLE)
    if not folder:
        return None
    megabytes = os.environ.get(SIZE_VARIABLE) or _DEFAULT_MEGABYTES
    if not megabytes.isdecimal() or int(megabytes) < 1:
        raise ValueError(f"{SIZE_VARIABLE} must be a whole number of at least 1, not {megabytes!r:.80}")
    store = Store(Path(folder).expanduser().absolute(), int(megabytes) * 2**20)
    try:
        store.make_folder()
    except OSError as error:
        raise ValueError(f"{FOLDER_VARIABLE}: cannot make the folder {folder!r}: {error.strerror}") from error
    if not os.access(store.folder, os.W_OK | os.X_OK):
        raise ValueError(f"{FOLDER_VARIABLE}: cannot write to the folder {folder!r}")
    return store


@cache
def capture_store() -> Store | None:
    """This process's one store."""
    return store_from_environment()


Saving = Future[Path | None]
"""A capture that is being written. It gives None if that fails."""


@dataclass(frozen=True)
class Recorder:
    """Saves what goes wrong with one request."""

    store: Store
    route: Route
    body: bytes

    def save_turn(self, turn: Generation) -> Saving | None:
        """Only if it failed, was cut or ran away."""
        went_wrong = any(not problem["repaired"] or problem["code"] in _TELLING_REPAIRS for problem in turn.problems)
        return self._save(turn, None) if went_wrong or turn.finish_reason in UNFINISHED else None

    def save_refusal(self, status: int, message: str) -> Saving | None:
        return self._save(None, Refusal(status, message))

    def _save(self, turn: Generation | None, refusal: Refusal | None) -> Saving | None:
        now = datetime.now(timezone.utc)
        capture = Capture(now.isoformat(timespec="seconds"), {}, self.route, None, turn, refusal)
        return self.store.save(now, partial(_content, capture, self.body), len(self.body))


def _content(capture: Capture, body: bytes) -> bytes:
    """The slow part, for the store's thread."""
    request = json_object(body)
    secrets = remove_secrets(request) if request else []
    refusal = capture.refusal and _without(secrets, capture.refusal)
    if refusal and request is None:  # vLLM's message quotes the body, in which we cannot tell what is secret
        refusal = replace(refusal, message=_NOT_AN_OBJECT)
    document = replace(capture, versions=_versions(), request=request, refusal=refusal).document()
    # One line to a field: indented, a deeply nested request would grow a hundredfold.
    fields = ",\n".join(f' "{field}": {json.dumps(value, ensure_ascii=False)}' for field, value in document.items())
    # A lone surrogate has no UTF-8, and this writes it as JSON's own escape.
    return f"{{\n{fields}\n}}\n".encode(errors="backslashreplace")


def _without(secrets: list[str], refusal: Refusal) -> Refusal:
    """vLLM's validation errors quote the request."""
    message = refusal.message
    for secret in secrets:
        message = message.replace(secret, "[removed]")
    return replace(refusal, message=message[:_LONGEST_MESSAGE])


@cache
def _versions() -> dict[str, str]:
    versions = {"hermes-xml": __version__, "python": platform.python_version()}
    for name in ("vllm", "xgrammar"):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
