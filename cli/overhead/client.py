"""Timed streams. While one runs, its lines are only stamped and stored, so the client takes little of the machine."""

import json
import re
import time
from dataclasses import dataclass, field
from http.client import HTTPException

from hermes_xml.cli.chat import Json
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.probing.client import Reply, Server
from hermes_xml.cli.probing.faults import exchange_fault
from hermes_xml.cli.terminal import one_line

_DRAFT_COUNTER = re.compile(r"^vllm:spec_decode_num_(draft|accepted)_tokens_total\{.*\} (\S+)$", re.MULTILINE)


@dataclass
class Stream:
    reply: Reply
    tokens: list[int] = field(default_factory=list)
    arrivals: list[tuple[float, int]] = field(default_factory=list)
    """For each chunk: the seconds since the request was sent, and the tokens so far."""


@dataclass(frozen=True)
class Recording:
    lines: list[tuple[float, bytes]]

    def read(self) -> Stream:
        stream = Stream(Reply(status=200))
        try:
            for seconds, line in self.lines:
                chunk = json.loads(line.removeprefix(b"data:"))
                stream.reply.add(chunk)
                if tokens := [t for choice in chunk.get("choices", []) for t in choice.get("token_ids") or []]:
                    stream.tokens += tokens
                    stream.arrivals.append((seconds, len(stream.tokens)))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise CommandError("the server's stream is not a chat completion") from error
        if fault := exchange_fault(stream.reply):
            raise CommandError(f"a request failed: {fault.detail}")
        if stream.reply.finish_reason is None:
            raise CommandError("a stream ended with no finish_reason")
        if not stream.tokens:
            raise CommandError("the server ignores return_token_ids, so tokens cannot be timed; use vLLM's own port")
        return stream


class TimedServer(Server):
    def record(self, body: Json) -> Recording:
        body = {**body, "stream": True, "stream_options": {"include_usage": True}, "return_token_ids": True}
        started = time.perf_counter()
        try:
            with self._exchange("POST", "/v1/chat/completions", body) as response:
                if response.status != 200:
                    cause = one_line(response.read(4096).decode(errors="replace"), 400)
                    raise CommandError(f"{self.url} answered {response.status}: {cause}")
                events = (line for line in response if line.startswith(b"data:") and b"[DONE]" not in line[:12])
                return Recording([(time.perf_counter() - started, line) for line in events])
        except (OSError, HTTPException) as error:
            raise CommandError(f"a request to {self.url} failed: {self._describe(error)}") from error

    def page(self, path: str) -> str:
        """A page that a server need not have: empty if it does not."""
        try:
            with self._exchange("GET", path, None) as response:
                return response.read().decode(errors="replace") if response.status == 200 else ""
        except (OSError, HTTPException, CommandError):
            return ""

    def draft_counts(self) -> tuple[float, float]:
        """The tokens drafted and accepted so far, for all of the server's clients."""
        counters = _DRAFT_COUNTER.findall(self.page("/metrics"))
        drafted, accepted = (sum(float(n) for name, n in counters if name == kind) for kind in ("draft", "accepted"))
        return drafted, accepted
