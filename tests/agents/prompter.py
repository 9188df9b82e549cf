"""A proxy between an agent and the scripted server. It adds each turn's script to the request, and keeps the score."""

import contextlib
import json
import threading
from dataclasses import dataclass, field
from functools import cache
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from benchmarks.scripted import load_tokenizer, script
from hermes_xml.protocol.routes import RESPONSES, ROUTES

_OWN_HEADERS = ("content-length", "host", "accept-encoding")


@dataclass(frozen=True)
class Step:
    texts: tuple
    """The model says the first that the mask allows."""
    cut_before: str | None = None
    """The token limit ends the turn where its text comes to this."""
    break_at: str | None = None
    """The reply ends where it comes to this word. HTTP gives no sign that anything is missing, as behind a proxy."""
    options: dict | None = None
    """The request's `vllm_xargs`."""

    def delivered(self, chunk):
        return b"".join(chunk.partition(self.break_at.encode())[:2]) if self.break_at else chunk

    @property
    def limit(self):
        return len(_tokenizer().encode(self.texts[-1].partition(self.cut_before)[0]).ids)


_OFF_SCRIPT = Step(("Hm.\n</think>\n\nNothing more.",))


@dataclass
class Score:
    url: str = ""
    turns: list = field(default_factory=list)
    """The reply to each request that had tools."""
    requests: list = field(default_factory=list)
    """The route and body of each of those, as the agent sent it."""
    errors: list = field(default_factory=list)


@cache
def _tokenizer():
    return load_tokenizer("qwen")


@contextlib.contextmanager
def prompter(server_url, steps):
    score, remaining = Score(), iter(steps)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            route = urlsplit(self.path).path
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            is_turn, step = False, _OFF_SCRIPT
            if route in ROUTES:
                request = json.loads(body)
                is_turn = _has_tools(request)
                if is_turn:
                    score.requests.append((route, body))
                    step = next(remaining, _OFF_SCRIPT)
                _add_step(request, route, step)
                body = json.dumps(request).encode()
            status, reply = self._pass_on(body, step)
            if is_turn:
                score.turns.append(reply)
            # Agents also ask for paths that other servers have.
            if status >= 400 and (status != 404 or route in ROUTES):
                score.errors.append((self.path, status, reply[:500]))

        do_GET = do_HEAD = do_POST

        def _pass_on(self, body, step):
            headers = {name: value for name, value in self.headers.items() if name.lower() not in _OWN_HEADERS}
            with contextlib.closing(HTTPConnection(urlsplit(server_url).netloc, timeout=600)) as connection:
                connection.request(self.command, self.path, body or None, headers)
                response, chunks = connection.getresponse(), []
                with contextlib.suppress(ConnectionError):  # An agent may hang up once it has the last event.
                    self.send_response(response.status)
                    self.send_header("content-type", response.getheader("content-type", "text/plain"))
                    self.end_headers()
                    while chunk := response.read1():
                        chunks.append(step.delivered(chunk))
                        self.wfile.write(chunks[-1])
                        if chunks[-1] != chunk:
                            break
            return response.status, b"".join(chunks).decode()

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = False  # so that the score is complete when this ends
        score.url = f"http://127.0.0.1:{proxy.server_port}"
        threading.Thread(target=proxy.serve_forever).start()
        try:
            yield score
        finally:
            proxy.shutdown()


def _has_tools(request):
    """Agents make other requests too, as for a title."""
    items = request.get("input", ())
    return bool(request.get("tools")) or any(item.get("type") == "additional_tools" for item in items)


def _add_step(request, route, step):
    """The script goes with the task, as the server replaces the result of a refused call."""
    items = request["input" if route == RESPONSES else "messages"]
    task, marker = next(item for item in items if item.get("role") == "user"), script(*step.texts)
    if isinstance(task["content"], list):
        task["content"].append({"type": "input_text" if route == RESPONSES else "text", "text": marker})
    else:
        task["content"] += marker
    if step.options:
        request["vllm_xargs"] = step.options
    if step.cut_before:
        request.pop("max_completion_tokens", None)
        request["max_output_tokens" if route == RESPONSES else "max_tokens"] = step.limit
