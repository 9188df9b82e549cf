"""Timed streams. While one runs, its lines are only stamped and stored, so the client takes little of the machine."""

import json
from dataclasses import dataclass, field

from hermes_xml.cli.client.completion import CHAT, MALFORMED, Completion
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.terminal import one_line


@dataclass
class Stream:
    reply: Completion
    tokens: list[int] = field(default_factory=list)
    arrivals: list[tuple[float, int]] = field(default_factory=list)
    """For each chunk: the seconds since the request was sent, and the tokens so far."""


@dataclass(frozen=True)
class Recording:
    """The `data:` lines of a chat stream, each with the seconds since its request was sent."""

    lines: list[tuple[float, bytes]]

    def read(self) -> Stream:
        reply, arrivals = Completion(status=200), []
        try:
            for seconds, line in self.lines:
                tokens_before = len(reply.token_ids)
                CHAT.read(reply, json.loads(line.removeprefix(b"data:")))
                if len(reply.token_ids) > tokens_before:
                    arrivals.append((seconds, len(reply.token_ids)))
        except MALFORMED as error:
            raise CommandError("the server's stream is not a chat completion") from error
        if reply.error:
            raise CommandError(f"a request failed: {one_line(reply.error, 300)}")
        if reply.finish_reason is None:
            raise CommandError("a stream ended with no finish_reason")
        if not reply.token_ids:
            raise CommandError("the server ignores return_token_ids, so tokens cannot be timed; use vLLM's own port")
        return Stream(reply, reply.token_ids, arrivals)
