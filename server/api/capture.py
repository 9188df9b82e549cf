"""Captures: one JSON file for each turn that went wrong, joined to its request. Nothing here needs vLLM."""

import contextlib
import json
import os
import platform
import re
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from functools import cache, partial
from importlib import metadata
from pathlib import Path

from hermes_xml import __version__
from hermes_xml.protocol.capture import (
    FILE_NAME,
    PARTIAL_SUFFIX,
    UNFINISHED,
    Capture,
    Generation,
    Refusal,
    new_file_name,
)
from hermes_xml.protocol.routes import CHAT, Json, Route, json_object, materialize, objects_in
from hermes_xml.server.log import logger
from hermes_xml.server.vllm_types import Request

MOST_FILES = 1000
"""The folder is listed for each new file, since several processes may share it."""

_MOST_PENDING_BYTES = 256 * 2**20
# Only a file with such a name is ever counted or removed, also one that a killed process left.
_OUR_NAME = re.compile(rf"{FILE_NAME.pattern}(?:.*{re.escape(PARTIAL_SUFFIX)})?")


class Store:
    """Saves files without making its caller wait or fail. Python finishes the pending ones before it exits."""

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self.folder = folder
        self._most_bytes = most_bytes
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="hermes-xml-capture")
        self._pending_bytes = 0
        self._lock = threading.Lock()

    def make_folder(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def save(self, time: datetime, content: Callable[[], bytes], held_bytes: int) -> Future[Path | None] | None:
        """The file, once it is whole. `content` is called in the thread, and holds `held_bytes` until then."""
        with self._lock:
            if self._pending_bytes > _MOST_PENDING_BYTES:
                logger.warning("hermes-xml: a capture was dropped, as the disk is not keeping up")
                return None
            self._pending_bytes += held_bytes
        path = self.folder / new_file_name(time)
        return self._writer.submit(self._write, path, content, held_bytes)

    def _write(self, path: Path, content: Callable[[], bytes], held_bytes: int) -> Path | None:
        try:
            data = content()
            if len(data) > self._most_bytes:
                raise ValueError(f"its {len(data):,} bytes are more than HERMES_XML_CAPTURE_MB allows")
            self.make_folder()  # The operator may have removed it, to start afresh.
            self._make_room(len(data))
            write_atomically(path, data)
            return path
        except Exception as error:  # Nobody waits on this thread, so what is not logged here is lost.
            logger.warning("hermes-xml: the capture %r was not saved: %s", str(path), error)
            return None
        finally:
            with self._lock:
                self._pending_bytes -= held_bytes

    def _make_room(self, size: int) -> None:
        """Keep the newest files that fit beside a new one of this size."""
        newest_first = sorted(filter(_OUR_NAME.fullmatch, os.listdir(self.folder)), reverse=True)
        for count, name in enumerate(newest_first, start=2):
            with contextlib.suppress(FileNotFoundError):  # Another process has removed it.
                size += (self.folder / name).lstat().st_size
                if size > self._most_bytes or count > MOST_FILES:
                    (self.folder / name).unlink()


def write_atomically(path: Path, data: bytes) -> None:
    """A reader sees all of the file or none of it. Only its owner can read it."""
    descriptor, unfinished = tempfile.mkstemp(PARTIAL_SUFFIX, f"{path.name}.", path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
        os.replace(unfinished, path)
    finally:
        Path(unfinished).unlink(missing_ok=True)


_SECRET_FIELD = re.compile(r"(api.?key|authorization|(auth|authorization|access)_token|headers|cache_salt)$", re.I)
_ADDRESS_FIELDS = ("server_url", "url", "api_base", "base_url")
# An address's user and password, and its query.
_SECRET_OF_ADDRESS = re.compile(r"(?<=://)[^/?#]*@|\?.*", re.S)
# The conversation and the schemas. They may use the same names, and a replay needs them as they are.
_KEPT_WHOLE = {
    *("messages", "input", "system", "instructions"),
    *("parameters", "input_schema", "schema", "structured_outputs"),
}
# A shorter string is no key, and replacing it would garble a message.
_SHORTEST_SECRET = 6


def remove_secrets(request: Json) -> list[str]:
    """Remove them from the request, and return their texts."""
    tools_in_input = [item.get("tools") for item in objects_in(request.get("input"))]
    removed: list[object] = []
    for holder in _values([request, *tools_in_input], skipping=_KEPT_WHOLE):
        if not isinstance(holder, dict):
            continue
        for field, value in list(holder.items()):
            if _SECRET_FIELD.search(field):
                removed.append(holder.pop(field))
            elif field in _ADDRESS_FIELDS and isinstance(value, str):
                removed += _SECRET_OF_ADDRESS.findall(value)
                holder[field] = _SECRET_OF_ADDRESS.sub("", value)
    return [text for text in _values(removed) if isinstance(text, str) and len(text) >= _SHORTEST_SECRET]


def _values(root: object, skipping: Collection[str] = ()) -> Iterator[object]:
    """Each value at any depth. One is yielded before its members are read, so the caller may remove some."""
    pending = [root]
    while pending:
        value = pending.pop()
        yield value
        if isinstance(value, dict):
            pending += [member for field, member in value.items() if field not in skipping]
        elif isinstance(value, list):
            pending += value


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

    def save_rejection(self, status: int, message: str) -> Saving | None:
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


def recorder_for(request: Request) -> Recorder | None:
    """Ask before the request is given its grammar."""
    store = capture_store()
    if store is None or not hasattr(request, "messages"):
        return None
    materialize(request.messages)
    fields = request.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"messages"})
    return Recorder(store, CHAT, json.dumps({**fields, "messages": request.messages}, default=str).encode())
