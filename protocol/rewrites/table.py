"""Every rewrite, in the order in which they are applied.

A rewrite is a pure function of a request and its `Target`, and returns an equal request where it is not needed. Those
of a body take the route's JSON before vLLM reads it. Those of a conversation take what the template is about to get:
`{"messages": ..., "tools": ..., "options": ...}`.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple

from hermes_xml.protocol.rewrites import (
    documents,
    escaping,
    history,
    instructions,
    messages,
    refused_calls,
    results,
    tools,
)
from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.routes import MESSAGES, RESPONSES, ROUTES, Json, Route, reading_json


class Rewrite(NamedTuple):
    name: str
    stage: Literal["body", "conversation"]
    apply: Callable[[Json, Target], Json]
    reason: str
    routes: tuple[Route, ...] = ROUTES
    only_ours: bool = True
    """Requests that are not ours to read are left alone."""


CONTROL_TOKENS = Rewrite(
    "control_tokens",
    "conversation",
    escaping.with_control_tokens_escaped,
    "text that spells a control token would be read as one, so it is tokenized as text",
)
REWRITES = (
    Rewrite(
        "lone_surrogate",
        "body",
        history.without_lone_surrogates,
        "half of a surrogate pair cannot be tokenized, so it becomes U+FFFD",
    ),
    Rewrite(
        "previous_output",
        "body",
        history.with_previous_output,
        "vLLM drops the calls and reasoning behind previous_response_id, so they are put back",
        (RESPONSES,),
    ),
    Rewrite(
        "additional_tools",
        "body",
        lambda body, _: tools.with_additional_tools(body),
        "tools that an input item declares join the others",
        (RESPONSES,),
        only_ours=False,
    ),
    Rewrite(
        "provider_tools",
        "body",
        tools.without_provider_tools,
        "a tool that only its provider can run is left out",
        only_ours=False,
    ),
    Rewrite(
        "namespaced_choice",
        "body",
        tools.with_flat_choice,
        "vLLM reads no namespace in tool_choice, so it gets the tool's flat name",
        (RESPONSES,),
        only_ours=False,
    ),
    Rewrite(
        "custom_tools",
        "body",
        tools.with_custom_tools_as_functions,
        "vLLM serves few custom tools, so they and their calls become functions with one string",
        (RESPONSES,),
        only_ours=False,
    ),
    Rewrite(
        "agent_message",
        "body",
        history.with_agent_messages_as_users,
        "vLLM refuses a message from another agent, so it becomes a user's",
        (RESPONSES,),
    ),
    Rewrite(
        "incomplete_call",
        "body",
        history.with_whole_calls,
        "vLLM refuses a past call that lacks its id or its arguments, or a null result, so they are filled in",
    ),
    Rewrite(
        "documents",
        "body",
        documents.with_documents_as_text,
        "vLLM drops or refuses a document, so it becomes its text, or a note if it has none",
    ),
    Rewrite(
        "reasoning_part",
        "body",
        history.with_reasoning_apart,
        "vLLM refuses a part that holds reasoning, or glues it to the answer, so it becomes the reasoning",
    ),
    Rewrite(
        "encrypted_reasoning",
        "body",
        history.without_encrypted_reasoning,
        "vLLM refuses reasoning that has an encrypted copy, so only its text is kept",
        (RESPONSES,),
    ),
    Rewrite(
        "several_parts",
        "body",
        history.with_parts_joined,
        "vLLM reads only the first part of an answer or of reasoning, so the parts become one",
        (RESPONSES,),
    ),
    Rewrite(
        "system_in_place",
        "body",
        instructions.with_late_system_messages_carried,
        "vLLM may move a late system message to the front, which loses the prefix cache, so it is kept in place",
        (MESSAGES,),
    ),
    Rewrite(
        "stored_system_item",
        "body",
        instructions.with_system_items_carried,
        "vLLM drops a system item from a stored conversation, so it is kept in place",
        (RESPONSES,),
    ),
    Rewrite(
        "carried_system",
        "conversation",
        instructions.with_carried_messages_restored,
        "a system message that was kept in place passed through vLLM as a result, and gets its role back",
        only_ours=False,
    ),
    Rewrite(
        "split_turn",
        "conversation",
        messages.with_items_joined,
        "vLLM made several turns of one turn's reasoning, text and calls, so they are joined",
        (RESPONSES,),
    ),
    Rewrite(
        "refused_call",
        "conversation",
        refused_calls.with_refused_calls_explained,
        "a refused call came back under another name, so it is as the model wrote it, and its result says why",
    ),
    Rewrite(
        "cut_call",
        "conversation",
        messages.with_cut_calls_emptied,
        "a cut call would fail every later turn or be imitated, so it has no arguments",
        only_ours=False,
    ),
    Rewrite(
        "tool_reference",
        "conversation",
        messages.with_references_as_text,
        "the template refuses a reference to a tool, so it becomes a sentence",
        only_ours=False,
    ),
    Rewrite(
        "unreadable_media",
        "conversation",
        messages.with_media_as_notes,
        "the model takes no media of this kind, so a note says what was left out",
    ),
    Rewrite(
        "result_order",
        "conversation",
        results.with_results_in_order,
        "the template shows no call ids, so results follow their calls' order, and a note stands for a missing one",
    ),
    Rewrite(
        "quoted_think",
        "conversation",
        messages.with_answers_whole,
        "the template drops an answer up to a closing tag of reasoning that it quotes, so it is marked as an answer",
    ),
    Rewrite(
        "developer_role",
        "conversation",
        instructions.with_developer_as_system,
        "vLLM would move a developer message to the front, so it becomes a system message where it stands",
    ),
    Rewrite(
        "false_system_message",
        "conversation",
        instructions.with_false_notes_disclaimed,
        "text in system_message tags could pass for a late system message, so a line before it says that it is not",
    ),
    CONTROL_TOKENS,
    Rewrite(
        "leading_instructions",
        "conversation",
        instructions.with_one_leading_message,
        "the template takes one system message at the start, so those there become one",
        only_ours=False,
    ),
    Rewrite(
        "late_instruction",
        "conversation",
        instructions.with_late_instructions_as_notes,
        "the template refuses a late system or developer message, so it becomes a user's, in system_message tags",
        only_ours=False,
    ),
    Rewrite(
        "no_user_message",
        "conversation",
        instructions.with_a_question,
        "the template refuses a conversation that no user's message opens, so a note stands for one",
    ),
    Rewrite(
        "effort",
        "conversation",
        messages.with_nearest_effort,
        "the template refuses this reasoning effort, so it gets the nearest that it has",
    ),
)


class RewrittenBody(NamedTuple):
    body: Json
    applied: tuple[Rewrite, ...] = ()
    left_out: tuple[str, ...] = ()
    """Tools that only a provider can run."""
    originals: Mapping[str, tools.Original] = {}
    """By flat name, the tools whose calls the reply must restore."""


class Conversation(NamedTuple):
    messages: list[Json]
    tools: list[Json] | None
    options: Json
    """The template's keyword arguments."""
    applied: tuple[Rewrite, ...] = ()


def rewrite_body(body: Json, target: Target, more: Iterable[Rewrite] = ()) -> RewrittenBody:
    """`more` are those of an older vLLM. Raises RequestError."""
    rewritten, applied = _apply((*REWRITES, *more), "body", body, target)
    with reading_json():
        if target.route != RESPONSES:
            return RewrittenBody(rewritten, applied, tools.provider_tools(body, target))
        left_out = tools.provider_tools(tools.with_additional_tools(body), target)
        return RewrittenBody(rewritten, applied, left_out, tools.originals(body, rewritten))


def rewrite_conversation(conversation: Conversation, target: Target) -> Conversation:
    """Raises RequestError."""
    chat: Json = {"messages": conversation.messages, "tools": conversation.tools, "options": conversation.options}
    chat, applied = _apply(REWRITES, "conversation", chat, target)
    return Conversation(**chat, applied=applied)


def _apply(rewrites: Iterable[Rewrite], stage: str, request: Json, target: Target) -> tuple[Json, tuple[Rewrite, ...]]:
    applied = []
    with reading_json():
        for rewrite in rewrites:
            is_due = rewrite.stage == stage and target.route in rewrite.routes
            if is_due and (target.is_ours or not rewrite.only_ours):
                rewritten = rewrite.apply(request, target)
                if rewritten != request:
                    request = rewritten
                    applied.append(rewrite)
    return request, tuple(applied)
