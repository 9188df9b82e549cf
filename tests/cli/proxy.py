"""A loopback HTTP server for the probe's tests: a proxy before a real vLLM, or a server with one fixed answer."""

import json
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from hermes_xml.protocol.routes import LEVEL_HEADER, PROBE_HEADER


@contextmanager
def listen(respond):
    """Serve `respond(handler, body)`. Yields the URL, and a list that gains the headers of each request."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(self.headers)
            data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            respond(self, json.loads(data) if data else None)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()


def answer(status, text="", **headers):
    def respond(handler, _):
        handler.send_response(status)
        for name, value in headers.items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(text.encode())

    return respond


def forward(
    url,
    edit=lambda body: body,
    deliver=lambda body, data: data,
    pages=lambda path, data: data,
    headers=(PROBE_HEADER, LEVEL_HEADER),
):
    """Pass requests for a model on to `url` through `edit`, their replies back through `deliver`, and the rest
    through `pages`. Only these `headers` get through."""

    def respond(handler, body):
        with closing(HTTPConnection(urlsplit(url).netloc)) as upstream:
            is_api = body and handler.path.startswith("/v1/")
            sent = body and json.dumps(edit(body) if is_api else body)
            passed = {name: handler.headers[name] for name in headers if name in handler.headers}
            upstream.request(handler.command, handler.path, sent, {"Content-Type": "application/json", **passed})
            response = upstream.getresponse()
            data = response.read()
        handler.send_response(response.status)
        for name in filter(response.getheader, headers):
            handler.send_header(name, response.getheader(name))
        handler.end_headers()
        handler.wfile.write(deliver(body, data) if is_api else pages(handler.path, data))

    return respond
