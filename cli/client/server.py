"""A client that reports a broken exchange as it happened.

The `openai` client retries, follows redirects, obeys proxy variables and passes over a stream that just stops, and
each of those would hide what a probe is after. This one connects to the host in the URL and to nothing else.
"""

import json
import os
import re
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx

from hermes_xml.cli.client.completion import CHAT, MALFORMED, Api, Completion, error_message
from hermes_xml.cli.client.timing import Recording
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.terminal import one_line
from hermes_xml.protocol.routes import PROBE_HEADER

_KEY_VARIABLE = "VLLM_API_KEY"

_API_SUFFIX = re.compile(r"(/v1(/chat/completions|/models|/responses|/messages)?)?/*$")
# A proxy that compresses a stream holds its events back.
_HEADERS = {"Content-Type": "application/json", "Accept-Encoding": "identity", PROBE_HEADER: "1"}
_LARGEST_REPLY_MIB = 256


class Server:
    """An OpenAI-compatible server at a URL. Each exchange has its own connection, and threads can share a `Server`."""

    def __init__(self, url: str, timeout: float) -> None:
        self.url = _root(url)
        self._key = _api_key(self.url)
        self._client = httpx.Client(
            headers=_HEADERS | ({"Authorization": f"Bearer {self._key}"} if self._key else {}),
            timeout=timeout,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
            verify=ssl.create_default_context(),  # The system's authorities, which may include a company's own.
            trust_env=False,
            follow_redirects=False,
        )

    def models(self) -> dict[str, int | None]:
        """The served models, each with its context length if the server states one."""
        try:
            with self._exchange("/v1/models") as response:
                data = _body(response)
        except ConnectionError as error:
            raise CommandError(f"cannot reach {self.url}: {error}") from error
        try:
            listed = {str(model["id"]): model.get("max_model_len") for model in json.loads(data)["data"]}
        except MALFORMED as error:
            raise CommandError(
                f"{self.url}/v1/models answered {response.status_code} with no list of models; "
                "is this an OpenAI-compatible server, and has it finished starting?"
            ) from error
        return {name: length if isinstance(length, int) else None for name, length in listed.items()}

    def chat(self, body: Json) -> Completion:
        return self.ask(CHAT, body)

    def ask(self, api: Api, body: Json) -> Completion:
        """Whatever arrives, the result says so. Only a refused key or a redirect raises."""
        completion = Completion()
        try:
            with self._exchange(api.path, body) as response:
                completion.status = response.status_code
                if response.status_code != 200:
                    completion.error = _error_text(response)
                elif body.get("stream"):
                    _read_stream(api, response, completion)
                else:
                    api.read(completion, json.loads(_body(response)))
        except ConnectionError as error:
            completion.broken = str(error)
        except MALFORMED:
            completion.broken = f"what arrived is not a whole reply of {api.path}"
        completion.error = self._without_key(completion.error)
        return completion

    def record(self, body: Json) -> Recording:
        """Stream a chat completion, and note when each event arrives."""
        body = {**body, "stream": True, "stream_options": {"include_usage": True}, "return_token_ids": True}
        started = time.perf_counter()
        try:
            with self._exchange(CHAT.path, body) as response:
                if response.status_code != 200:
                    cause = one_line(self._without_key(_error_text(response)), 400)
                    raise CommandError(f"{self.url} answered {response.status_code}: {cause}")
                return Recording([(time.perf_counter() - started, line) for line in events(response)])
        except ConnectionError as error:
            raise CommandError(f"a request to {self.url} failed: {error}") from error

    def page(self, path: str, body: Json | None = None) -> str | None:
        """A page that a server need not have."""
        try:
            with self._exchange(path, body) as response:
                return _body(response).decode(errors="replace") if response.status_code == 200 else None
        except (ConnectionError, CommandError):
            return None

    def header(self, path: str, name: str) -> str | None:
        with suppress(ConnectionError, CommandError), self._exchange(path) as response:
            return str(response.headers.get(name, "")) or None
        return None

    def text_of(self, model: str, tokens: list[int]) -> str | None:
        """None if the server does not offer vLLM's /detokenize."""
        try:
            return str(json.loads(self.page("/detokenize", {"model": model, "tokens": tokens}) or "")["prompt"])
        except MALFORMED:
            return None

    @contextmanager
    def _exchange(self, path: str, body: Json | None = None) -> Iterator[httpx.Response]:
        """A POST if there is a body. However it breaks off, `ConnectionError` says how."""
        # Not httpx's `json=`, which refuses the lone surrogate or NaN that a replayed request may hold.
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
        try:
            with self._client.stream(method, self.url + path, content=content) as response:
                if response.status_code in (401, 403):
                    advice = "the API key was refused" if self._key else f"put the API key in {_KEY_VARIABLE}"
                    raise CommandError(f"{self.url} answered {response.status_code}: {advice}")
                if response.is_redirect:
                    target = one_line(response.headers.get("Location", "nowhere"))
                    raise CommandError(f"{self.url} redirects to {target}; probe that URL if you trust it")
                yield response
        except httpx.TimeoutException as error:
            raise ConnectionError(f"nothing arrived for {self._client.timeout.read:g} s") from error
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise ConnectionError(one_line(self._without_key(str(error)))) from error

    def _without_key(self, text: str) -> str:
        """A placeholder as short as `EMPTY` is no secret, and may be part of any word."""
        return text.replace(self._key, "[API key]") if len(self._key) > len("EMPTY") else text


def events(response: httpx.Response) -> Iterator[bytes]:
    """The `data:` lines of a stream."""
    for line in _lines(response):
        if line.startswith((b"data: [DONE]", b"data:[DONE]")):
            return
        if line.startswith(b"data:"):
            yield line


def _root(text: str) -> str:
    try:
        url = httpx.URL(text if "://" in text else f"http://{text}")
        url.host.encode("idna")  # As the resolver will.
    except (httpx.InvalidURL, UnicodeError) as error:
        raise CommandError(f"the URL cannot be read: {error}") from error
    if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) < 2**16:
        raise CommandError("the URL must look like http://127.0.0.1:8000")
    if url.userinfo or url.query:
        raise CommandError(f"the URL may hold no password or query; put an API key in {_KEY_VARIABLE}")
    return _API_SUFFIX.sub("", str(url.copy_with(query=None, fragment=None)))


def _api_key(url: str) -> str:
    """OpenAI's variable often holds a key for OpenAI itself, so it goes only where OpenAI's client would send it."""
    key = os.environ.get(_KEY_VARIABLE, "").strip()
    if not key and _origin(url) == _origin(os.environ.get("OPENAI_BASE_URL", "")):
        key = os.environ.get("OPENAI_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise CommandError("the API key in the environment holds characters that no HTTP header can carry")
    return key


def _origin(text: str) -> tuple[str, str, int | None] | None:
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        return None
    return url.scheme, url.host, url.port


def _chunks(response: httpx.Response) -> Iterator[bytes]:
    for chunk in response.iter_bytes():
        if response.num_bytes_downloaded > _LARGEST_REPLY_MIB * 2**20:
            raise ConnectionError(f"the reply is longer than {_LARGEST_REPLY_MIB} MiB")
        yield chunk


def _body(response: httpx.Response) -> bytes:
    return b"".join(_chunks(response))


def _lines(response: httpx.Response) -> Iterator[bytes]:
    """httpx's `iter_lines` also ends a line at U+2028 and U+0085, which a model may write inside a JSON string."""
    pending = bytearray()
    for chunk in _chunks(response):
        pending += chunk
        if b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            yield from map(bytes, lines)
    yield bytes(pending)


def _read_stream(api: Api, response: httpx.Response, completion: Completion) -> None:
    for line in events(response):
        api.read(completion, json.loads(line.removeprefix(b"data:")))
    if completion.finish_reason is None and not completion.error:
        completion.broken = "the stream ended with no finish_reason"


def _error_text(response: httpx.Response) -> str:
    data = _body(response)
    try:
        return error_message(json.loads(data))
    except MALFORMED:
        return data.decode(errors="replace").strip() or response.reason_phrase
