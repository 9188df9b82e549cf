"""The folder of captures: files that are private, whole and under a cap, written by a thread of their own."""

import contextlib
import os
import re
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

from hermes_xml.protocol.capture import FILE_NAME, PARTIAL_SUFFIX, new_file_name
from hermes_xml.server.log import logger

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
