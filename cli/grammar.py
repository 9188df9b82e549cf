"""`hermes-xml grammar`: print the grammar that a request is masked with."""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace
from typing import TYPE_CHECKING

from hermes_xml.cli.arguments import DEFAULT_LEVEL, MASKED_LEVELS, Subparsers
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.terminal import one_line, print_json, printable
from hermes_xml.cli.upgrade_xgrammar import check_xgrammar

if TYPE_CHECKING:
    from hermes_xml.cli.inputs.requests import Request
    from hermes_xml.grammar import ReasoningState

_EPILOG = """\
examples:
  hermes-xml grammar tools.json
  hermes-xml grammar tools.json --standalone > tools.lark
  hermes-xml grammar request.json --level schema --ebnf

exit code: 0 printed, 2 the input cannot be read or gets no grammar"""


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "grammar",
        help="print the grammar for tools or a request",
        description="Print a request's Lark grammar. Its tool_choice, parallel_tool_calls and level count.",
        epilog=_EPILOG,
    )
    parser.add_argument("file", metavar="FILE", help="tools, a request or a capture; - for standard input")
    syntax = parser.add_mutually_exclusive_group()
    syntax.add_argument(
        "--standalone", action="store_true", help='print Lark that lark.Lark(text, lexer="dynamic_complete") loads'
    )
    syntax.add_argument("--ebnf", action="store_true", help="print what vLLM gets (this loads xgrammar and torch)")
    parser.add_argument("--level", choices=MASKED_LEVELS, help=f"default: the request's level, else {DEFAULT_LEVEL}")
    parser.add_argument(
        "--reasoning",
        choices=("closed", "open", "optional"),
        default="closed",
        help="where the prompt leaves the model: past </think> (default), inside <think>, or free to open it; "
        "a capture or --template decides in its place",
    )
    parser.add_argument("--template", metavar="PATH", help="read that from the prompt that this chat template renders")
    parser.add_argument("--json", action="store_true", help="print the grammar and what it relaxes as JSON")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from hermes_xml.cli.inputs.files import refuse_shared_stdin
    from hermes_xml.cli.inputs.requests import read_request
    from hermes_xml.grammar import ToolError, specialise
    from hermes_xml.grammar.rules.listing import standalone_grammar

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
    from hermes_xml.cli.inputs.templates import read_template
    from hermes_xml.grammar import reasoning_after
    from hermes_xml.protocol.chat_template import RenderError

    if not request.messages:
        raise CommandError(f"{request.place}: --template needs a whole request, with messages")
    named = read_template(location)
    try:
        return reasoning_after(named.prompt_for(request.view))
    except RenderError as error:
        raise CommandError(f"{named.name}: it fails on this request: {error}") from error
