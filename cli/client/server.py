"""A client that reports a broken exchange as it happened.

The `openai` client retries, follows redirects, obeys proxy variables and passes over a stream that just stops, and
each of those would hide what a probe is after. This one connects to the host in the URL and to nothing else.
"""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from urllib.parse import quote, urlsplit

from hermes_xml.cli.client.apis import CHAT, MALFORMED, Api, error_message
from hermes_xml.cli.client.completion import Completion
from hermes_xml.cli.client.timing import Recording
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.terminal import one_line

KEY_VARIABLES = ("VLLM_API_KEY", "OPENAI_API_KEY")

_API_SUFFIX = re.compile(r"(/v1(/chat/completions|/models|/responses|/messages)?)?/*$")
_LARGEST_READ = 64 * 2**20


class Server:
    """An OpenAI-compatible server at a URL. Each exchange has its own connection, so threads can share one."""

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
        self._key = _api_key()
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
        except MALFORMED as error:
            raise CommandError(
                f"{self.url}/v1/models answered {response.status} with no list of models; "
                "is this an OpenAI-compatible server, and has it finished starting?"
            ) from error
        return {name: length if isinstance(length, int) else None for name, length in listed.items()}

    def chat(self, body: Json) -> Completion:
        return self.ask(CHAT, body)

    def ask(self, api: Api, body: Json) -> Completion:
        """Whatever arrives, the result says so. Only a refused key or a redirect raises."""
        completion = Completion()
        try:
            with self._exchange("POST", api.path, body) as response:
                completion.status = response.status
                if response.status != 200:
                    completion.error = _error_text(response.read(_LARGEST_READ)) or response.reason
                elif body.get("stream"):
                    _read_stream(api, response, completion)
                else:
                    api.read(completion, json.loads(response.read(_LARGEST_READ)))
        except (OSError, HTTPException) as error:
            completion.broken = self._describe(error)
        except MALFORMED:
            completion.broken = f"what arrived is not a whole reply of {api.path}"
        completion.error = self._without_key(completion.error)
        return completion

    def record(self, body: Json) -> Recording:
        """Stream a chat completion, and note when each event arrives."""
        body = {**body, "stream": True, "stream_options": {"include_usage": True}, "return_token_ids": True}
        started = time.perf_counter()
        try:
            with self._exchange("POST", CHAT.path, body) as response:
                if response.status != 200:
                    cause = self._without_key(_error_text(response.read(_LARGEST_READ)))
                    raise CommandError(f"{self.url} answered {response.status}: {one_line(cause, 400)}")
                return Recording([(time.perf_counter() - started, line) for line in _events(response)])
        except (OSError, HTTPException) as error:
            raise CommandError(f"a request to {self.url} failed: {self._describe(error)}") from error

    def page(self, path: str, body: Json | None = None) -> str | None:
        """A page that a server need not have. With a body, the request is a POST."""
        try:
            with self._exchange("GET" if body is None else "POST", path, body) as response:
                return response.read(_LARGEST_READ).decode(errors="replace") if response.status == 200 else None
        except (OSError, HTTPException, CommandError):
            return None

    def text_of(self, model: str, tokens: list[int]) -> str | None:
        """None if the server does not offer vLLM's /detokenize."""
        try:
            return str(json.loads(self.page("/detokenize", {"model": model, "tokens": tokens}) or "")["prompt"])
        except MALFORMED:
            return None

    @contextmanager
    def _exchange(self, method: str, path: str, body: Json | None) -> Iterator[HTTPResponse]:
        headers = {"Content-Type": "application/json"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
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

    def _without_key(self, text: str) -> str:
        """A placeholder as short as `EMPTY` is no secret, and may be part of any word."""
        return text.replace(self._key, "[API key]") if len(self._key) > len("EMPTY") else text

    def _describe(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return f"nothing arrived for {self._timeout:g} s"
        return getattr(error, "strerror", None) or f"the connection broke ({type(error).__name__})"


def _api_key() -> str:
    keys = (os.environ.get(name, "").strip() for name in KEY_VARIABLES)
    key = next(filter(None, keys), "")
    if not (key.isascii() and key.isprintable()):
        raise CommandError("the API key in the environment holds characters that no HTTP header can carry")
    return key


def _events(response: HTTPResponse) -> Iterator[bytes]:
    """The `data:` lines of a stream."""
    while line := response.readline(_LARGEST_READ):
        if line.startswith((b"data: [DONE]", b"data:[DONE]")):
            return
        if line.startswith(b"data:"):
            yield line


def _read_stream(api: Api, response: HTTPResponse, completion: Completion) -> None:
    for line in _events(response):
        api.read(completion, json.loads(line.removeprefix(b"data:")))
    if completion.finish_reason is None and not completion.error:
        completion.broken = "the stream ended with no finish_reason"


def _error_text(data: bytes) -> str:
    try:
        return error_message(json.loads(data))
    except MALFORMED:
        return data.decode(errors="replace").strip()
