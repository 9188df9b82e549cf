"""A client that reports a broken exchange as it happened.

The `openai` client retries, follows redirects, obeys proxy variables and passes over a stream that just stops, and
each of those would hide what a probe is after. This one connects to the host in the URL and to nothing else.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any
from urllib.parse import quote, urlsplit

from hermes_xml.cli.chat import Json
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.terminal import one_line

KEY_VARIABLES = ("VLLM_API_KEY", "OPENAI_API_KEY")

_API_SUFFIX = re.compile(r"(/v1(/chat/completions|/models|/responses|/messages)?)?/*$")
_LARGEST_READ = 64 * 2**20
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


@dataclass
class Call:
    name: str = ""
    arguments: str = ""


@dataclass
class Reply:
    """The first choice of a chat completion, or as much of it as arrived."""

    status: int = 0
    error: str = ""
    """What the server said was wrong."""
    broken: str = ""
    """How the exchange broke off."""
    content: str = ""
    calls: dict[int, Call] = field(default_factory=dict)
    finish_reason: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None

    def add(self, chunk: Json) -> None:
        """Take in a whole completion, or one event of a stream."""
        if chunk.get("error"):
            self.error = _error_message(chunk)
            return
        if usage := chunk.get("usage"):
            self.prompt_tokens, self.completion_tokens = int(usage["prompt_tokens"]), usage.get("completion_tokens")
        for choice in chunk["choices"]:
            if choice.get("index"):
                continue
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
            message = choice.get("delta") or choice.get("message") or {}
            self.content += message.get("content") or ""
            for position, part in enumerate(message.get("tool_calls") or []):
                call = self.calls.setdefault(part.get("index", position), Call())
                function = part.get("function") or {}
                call.name += function.get("name") or ""
                call.arguments += function.get("arguments") or ""


class Server:
    def __init__(self, url: str, timeout: float) -> None:
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            self._host, self._port = parts.hostname or "", parts.port
        except ValueError as error:
            raise CommandError(f"the URL cannot be read: {error}") from error
        if parts.scheme not in ("http", "https") or not self._host:
            raise CommandError("the URL must look like http://127.0.0.1:8000")
        if parts.username or parts.query:
            raise CommandError(f"the URL may hold no password or query; put an API key in {KEY_VARIABLES[0]}")
        self._connection_type = HTTPSConnection if parts.scheme == "https" else HTTPConnection
        self._port = self._port or self._connection_type.default_port
        self._prefix = quote(_API_SUFFIX.sub("", parts.path), safe="/%")
        self._timeout = timeout
        self._key = next((key for name in KEY_VARIABLES if (key := os.environ.get(name, "").strip())), "")
        if not (self._key.isascii() and self._key.isprintable()):
            raise CommandError("the API key in the environment holds characters that no HTTP header can carry")
        self.url = f"{parts.scheme}://{parts.netloc}{self._prefix}"

    def models(self) -> dict[str, int | None]:
        """The served models, each with its context length if the server states one."""
        try:
            with self._exchange("GET", "/v1/models", None) as response:
                data = response.read(_LARGEST_READ)
        except (OSError, HTTPException, UnicodeError) as error:
            raise CommandError(f"cannot reach {self.url}: {self._describe(error)}") from error
        try:
            listed = {str(model["id"]): model.get("max_model_len") for model in json.loads(data)["data"]}
        except _MALFORMED as error:
            raise CommandError(
                f"{self.url}/v1/models answered {response.status} with no list of models; "
                "is this an OpenAI-compatible server, and has it finished starting?"
            ) from error
        return {name: length if isinstance(length, int) else None for name, length in listed.items()}

    def chat(self, body: Json) -> Reply:
        reply = Reply()
        try:
            with self._exchange("POST", "/v1/chat/completions", body) as response:
                reply.status = response.status
                if response.status != 200:
                    reply.error = _error_text(response.read(_LARGEST_READ)) or response.reason
                elif body.get("stream"):
                    _read_stream(response, reply)
                else:
                    reply.add(json.loads(response.read(_LARGEST_READ)))
        except (OSError, HTTPException) as error:
            reply.broken = self._describe(error)
        except _MALFORMED:
            reply.broken = "what arrived is not a whole chat completion"
        if len(self._key) > len("EMPTY"):
            reply.error = reply.error.replace(self._key, "[API key]")
        return reply

    @contextmanager
    def _exchange(self, method: str, path: str, body: Json | None) -> Iterator[HTTPResponse]:
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {self._key}"} if self._key else {})
        with closing(self._connection_type(self._host, self._port, timeout=self._timeout)) as connection:
            connection.request(method, self._prefix + path, None if body is None else json.dumps(body), headers)
            with connection.getresponse() as response:
                if response.status in (401, 403):
                    advice = "the API key was refused" if self._key else f"put the API key in {KEY_VARIABLES[0]}"
                    raise CommandError(f"{self.url} answered {response.status}: {advice}")
                if 300 <= response.status < 400:
                    target = one_line(response.getheader("Location", "nowhere"))
                    raise CommandError(f"{self.url} redirects to {target}; probe that URL if you trust it")
                yield response

    def _describe(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return f"nothing arrived for {self._timeout:g} s"
        return getattr(error, "strerror", None) or f"the connection broke ({type(error).__name__})"


def _read_stream(response: HTTPResponse, reply: Reply) -> None:
    while line := response.readline(_LARGEST_READ):
        if not line.startswith(b"data:"):
            continue
        data = line.removeprefix(b"data:").strip()
        if data == b"[DONE]":
            break
        reply.add(json.loads(data))
    if reply.finish_reason is None and not reply.error:
        reply.broken = "the stream ended with no finish_reason"


def _error_text(data: bytes) -> str:
    try:
        return _error_message(json.loads(data))
    except _MALFORMED:
        return data.decode(errors="replace").strip()


def _error_message(body: Json) -> str:
    error: Any = body.get("error") or body
    return str(error.get("message") or error.get("detail") or error if isinstance(error, dict) else error)
