"""`hermes-xml grammar`: print the grammar that a request is masked with."""

import argparse
import sys
from dataclasses import replace

from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.inputs.files import refuse_shared_stdin
from hermes_xml.cli.inputs.requests import Request, read_request
from hermes_xml.cli.inputs.templates import read_template
from hermes_xml.cli.terminal import one_line, print_json, printable
from hermes_xml.cli.upgrade_xgrammar import check_xgrammar
from hermes_xml.grammar import ReasoningState, ToolError, reasoning_after, specialise
from hermes_xml.grammar.rules.listing import standalone_grammar
from hermes_xml.protocol.chat_template import RenderError


def run(arguments: argparse.Namespace) -> int:
    refuse_shared_stdin(arguments.file, arguments.template)
    request = read_request(arguments.file)
    toolset = request.toolset()
    turn = replace(request.turn(arguments.level), reasoning=_reasoning_state(request, arguments))
    if turn.level == "off":
        raise CommandError(f"{request.place}: the request's level is `off`, so it gets no grammar; try --level form")
    if not request.view.tool_choice.tools:
        raise CommandError(f"{request.place}: the request's tool_choice is `none` or allows no tool, so no grammar")
    try:
        grammar = standalone_grammar(toolset, turn) if arguments.standalone else specialise(toolset, turn)
        text, relaxed = grammar.lark, grammar.relaxed
        if arguments.ebnf:
            check_xgrammar()
            from hermes_xml.logits import build_mask

            mask = build_mask(toolset, turn)
            text, relaxed = mask.ebnf, mask.relaxed
    except ToolError as error:
        raise CommandError(f"{request.place}: {error}") from error
    for skipped in toolset.skipped:
        print(f"hermes-xml: {one_line(skipped.name)} is left out: {skipped.reason}", file=sys.stderr)
    if arguments.json:
        listed = [each._asdict() for each in relaxed]
        syntax = "ebnf" if arguments.ebnf else "lark"
        print_json({"syntax": syntax, "level": turn.level, "grammar": text, "relaxed": listed})
    elif sys.stdout.isatty():
        print(printable(text.rstrip("\n")))
    else:
        sys.stdout.buffer.write(text.encode())  # To the byte, whatever the locale.
    return 0


def _reasoning_state(request: Request, arguments: argparse.Namespace) -> ReasoningState:
    if arguments.template is not None:
        return _reasoning_after_prompt(request, arguments.template)
    given: ReasoningState = arguments.reasoning
    return request.captured_turn.reasoning if request.captured_turn else given


def _reasoning_after_prompt(request: Request, location: str) -> ReasoningState:
    if not request.messages:
        raise CommandError(f"{request.place}: --template needs a whole request, with messages")
    named = read_template(location)
    try:
        return reasoning_after(named.prompt_for(request.view))
    except RenderError as error:
        raise CommandError(f"{named.name}: it fails on this request: {error}") from error
