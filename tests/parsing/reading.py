"""Drive the parser as a client would, checking the stream's contract on the way."""

import json
import re

from hermes_xml.grammar import read_tools
from hermes_xml.parsing import ArgumentFragment, CallBegin, CallEnd, Parser, RefusedCall, parse
from hermes_xml.parsing.loose_json import loads
from hermes_xml.parsing.parser import collect


def ends_in_open_string(text):
    rest = re.sub(r"\\.", "", text)
    return rest.count('"') % 2 == 1 and not rest.endswith("\\")


def stream(pieces, toolset, cut=False, **options):
    """The reply, after checking that each call's fragments are unrunnable until it ends, and then add up to it."""
    parser, events, sent = Parser(toolset, **options), [], {}
    for batch in [*map(parser.feed, pieces), parser.finish(cut)]:
        for event in batch:
            if isinstance(event, CallBegin):
                assert event.index == len({each.index for each in events_of(events, CallBegin | RefusedCall)})
                sent[event.index] = ""
            elif isinstance(event, ArgumentFragment):
                sent[event.index] += event.text
            elif isinstance(event, CallEnd):
                assert loads(sent.pop(event.index)) == loads(event.arguments)
            events.append(event)
        assert all(map(ends_in_open_string, sent.values()))
    return collect(events)


def events_of(events, kind):
    return [event for event in events if isinstance(event, kind)]


def gist(reply):
    delivered = [(call.name, call.arguments, call.outcome) for call in reply.calls]
    refused = [(call.name, call.arguments, call.notice) for call in reply.refused]
    return reply.content, reply.reasoning, delivered, refused, reply.problems


def read(text, tools, cut=False, steps=(1, 7), **options):
    """The reply, after checking that splits of the text give the same."""
    toolset = read_tools(tools) if tools else None
    options.setdefault("reasoning", "closed")  # as a stream must be told
    reply = parse(text, toolset, cut=cut, **options)
    assert "internal_error" not in codes(reply)
    for step in (*steps, len(text) or 1):
        pieces = [text[start : start + step] for start in range(0, len(text), step)]
        assert gist(stream(pieces, toolset, cut, **options)) == gist(reply)
    return reply


def calls(reply):
    return [(call.name, json.loads(call.arguments)) for call in reply.calls]


def refused(reply):
    return [(call.name, json.loads(call.arguments), call.cause) for call in reply.refused]


def codes(reply):
    return [problem.code for problem in reply.problems]
