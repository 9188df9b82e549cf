"""Faults in a conversation that a server refuses or a model imitates."""

import json
from collections.abc import Iterator
from typing import Any

from hermes_xml.cli.check.finding import CheckFinding
from hermes_xml.cli.inputs.messages import ChatMessage
from hermes_xml.cli.markup import find_call_markup
from hermes_xml.cli.terminal import one_line
from hermes_xml.grammar import Toolset
from hermes_xml.protocol.chat_template import teaches_json
from hermes_xml.protocol.routes import INSTRUCTION_ROLES


def check_history(messages: list[ChatMessage], toolset: Toolset | None) -> Iterator[CheckFinding]:
    yield from _check_pairing(messages)
    for message in messages:
        for call in message.calls:
            yield from _check_arguments(message.where, call["function"])
        yield from _check_text(message, toolset)


def _check_pairing(messages: list[ChatMessage]) -> Iterator[CheckFinding]:
    """Each call needs one result, before the user or the model speaks. Agents slip instructions in anywhere."""
    waiting: list[tuple[Any, CheckFinding]] = []
    for message in messages:
        if message.role in INSTRUCTION_ROLES:
            continue
        if message.role == "tool":
            ids, answered = [call_id for call_id, _ in waiting], message.body.get("tool_call_id")
            if answered in ids:
                del waiting[ids.index(answered)]
            else:
                yield CheckFinding(
                    "error",
                    "result_without_call",
                    message.where,
                    f"the result for id {answered!r} answers no open call of the turn before it; "
                    "drop it, or restore its call",
                )
            continue
        yield from (finding for _, finding in waiting)
        waiting = [(call.get("id"), _unanswered(message.where, call)) for call in message.calls]
    yield from (finding for _, finding in waiting)


def _unanswered(where: str, call: dict[str, Any]) -> CheckFinding:
    return CheckFinding(
        "error",
        "call_without_result",
        where,
        f"the call to {call['function'].get('name')} (id {call.get('id')!r}) has no result; "
        "add one, even an error, or drop the call",
    )


def _check_arguments(where: str, function: dict[str, Any]) -> Iterator[CheckFinding]:
    arguments = function.get("arguments")
    try:
        value = json.loads(arguments) if isinstance(arguments, str) else None
    except (ValueError, RecursionError):
        fault = "are not JSON, as when a call was cut" if arguments else "are empty, where no arguments are `{}`"
    else:
        if isinstance(value, dict):
            return
        fault = "are not a string that holds a JSON object"
    yield CheckFinding(
        "error",
        "arguments_not_json",
        where,
        f"the arguments of {function.get('name')} {fault}: {one_line(str(arguments), 60)}; "
        "mend them, or drop the call and its result",
    )


def _check_text(message: ChatMessage, toolset: Toolset | None) -> Iterator[CheckFinding]:
    if message.role in INSTRUCTION_ROLES and teaches_json(message.text):
        yield CheckFinding(
            "warning",
            "prompt_teaches_json",
            message.where,
            "the prompt shows calls as JSON, against the chat template; remove that instruction",
        )
        return
    markup = find_call_markup(message.text, toolset)
    if markup is None:
        return
    code, kind = ("drifted_markup", "a drifted call") if markup.drifted else ("raw_markup", "a raw call")
    found = f"the text holds {kind} at line {markup.line}: {one_line(markup.excerpt, 60)}"
    if message.role == "assistant":
        advice = "the model will imitate its own turn, so move the call to `tool_calls` or drop the turn"
        yield CheckFinding("error", code, message.where, f"{found}; {advice}")
    elif markup.drifted:
        yield CheckFinding(
            "warning", code, message.where, f"{found}; the model may imitate it, so do not quote it back"
        )
