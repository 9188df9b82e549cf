"""Every rewrite, in the order in which they are applied.

A rewrite is a pure function of a request and its `Target`, and returns an equal request where it is not needed. Those
of a body take the route's JSON before vLLM reads it. Those of a conversation take what the template is about to get:
`{"messages": ..., "tools": ..., "options": ...}`.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from hermes_xml.protocol.rewrites import (
    documents,
    escaping,
    history,
    instructions,
    messages,
    older_shapes,
    provider_history,
    result_content,
    results,
    tools,
)
from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.rewrites.walk import map_entries, map_parts
from hermes_xml.protocol.routes import CHAT, MESSAGES, RESPONSES, ROUTES, Json, RequestError, Route, reading_json

_NO_MODERATION = "it moderates nothing"
_UNSERVED: dict[Route, dict[str, str]] = {
    CHAT: {"audio": "it writes only text", "moderation": _NO_MODERATION},
    RESPONSES: {
        "conversation": "it keeps no conversations, so send the history in `input`",
        "moderation": _NO_MODERATION,
    },
    MESSAGES: {
        "compaction": "it cannot compact a conversation",
        "thread": "it keeps no threads, so send the history in `messages`",
    },
}


class Rewrite(NamedTuple):
    name: str
    apply: Callable[[Json, Target], Json]
    reason: str
    routes: tuple[Route, ...] = ROUTES
    only_ours: bool = True
    """Requests that are not ours to read are left alone."""


def _each_entry(change: Callable[[Json], Json]) -> Callable[[Json, Target], Json]:
    """For a rewrite that needs to see only one message, or one input item."""
    return lambda request, _: map_entries(request, change)


def _each_part(change: Callable[[Json], Json], key: str = "content") -> Callable[[Json, Target], Json]:
    return _each_entry(lambda entry: map_parts(entry, change, key))


CONTROL_TOKENS = Rewrite(
    "control_tokens",
    escaping.with_control_tokens_escaped,
    "text that spells a control token would be read as one, so it is tokenized as text",
)
BODY_REWRITES = (
    Rewrite(
        "lone_surrogate",
        history.without_lone_surrogates,
        "half of a surrogate pair cannot be tokenized, so it becomes U+FFFD",
    ),
    Rewrite(
        "previous_output",
        history.with_previous_output,
        "vLLM drops the calls and reasoning behind previous_response_id, so they are put back",
        (RESPONSES,),
    ),
    Rewrite(
        "configuration_update",
        provider_history.with_updates_applied,
        "vLLM refuses an item that changes a setting, so the request gets that setting",
        (RESPONSES,),
    ),
    Rewrite(
        "functions",
        older_shapes.with_functions_as_tools,
        "vLLM passes over the older field for tools, so they become tools",
        (CHAT,),
    ),
    Rewrite(
        "additional_tools",
        lambda body, _: tools.with_additional_tools(body),
        "tools that an input item declares join the others",
        (RESPONSES,),
        only_ours=False,
    ),
    Rewrite(
        "client_tools",
        tools.with_client_tools_defined,
        "a tool that a provider defines and the client runs has no schema, so it is given one",
        only_ours=False,
    ),
    Rewrite(
        "provider_tools",
        tools.without_provider_tools,
        "a tool that only its provider can run is left out",
        only_ours=False,
    ),
    Rewrite(
        "schema_as_text",
        tools.with_schemas_as_objects,
        "vLLM refuses all tools for one schema that is JSON text or empty, and drops a misnamed one, so it is mended",
    ),
    Rewrite(
        "tool_description",
        tools.with_whole_descriptions,
        "vLLM drops a tool's examples and a namespace's description, so they join a tool's description",
    ),
    Rewrite(
        "namespaced_choice",
        tools.with_flat_choice,
        "vLLM reads no namespace in tool_choice, so it gets the tool's flat name",
        (RESPONSES,),
        only_ours=False,
    ),
    Rewrite(
        "custom_tools",
        tools.with_custom_tools_as_functions,
        "vLLM serves few custom tools, so they and their calls become functions with one string",
        (RESPONSES,),
        only_ours=False,
    ),
    Rewrite(
        "agent_message",
        _each_entry(provider_history.agent_message_as_users),
        "vLLM refuses a message from another agent, so it becomes a user's",
        (RESPONSES,),
    ),
    Rewrite(
        "provider_items",
        provider_history.with_provider_items_restated,
        "vLLM refuses what a provider's own tools left in the history, so it becomes calls, results or text",
        (RESPONSES,),
    ),
    Rewrite(
        "provider_blocks",
        _each_part(provider_history.provider_block_as_text),
        "vLLM refuses what a provider's own tools left in the history, so it becomes text",
        (MESSAGES,),
    ),
    Rewrite(
        "older_call",
        older_shapes.with_past_calls_restated,
        "vLLM drops or refuses a past call in an older shape or another route's, so it gets this route's",
        (CHAT, MESSAGES),
    ),
    Rewrite(
        "incomplete_call",
        history.with_whole_calls,
        "vLLM refuses a past call that lacks its id or whose arguments are not plain JSON, so it is mended",
    ),
    Rewrite(
        "result_shape",
        result_content.with_results_as_text,
        "vLLM drops or refuses a result that is neither text nor parts, so it becomes its JSON",
    ),
    Rewrite(
        "content_shape",
        result_content.with_own_parts,
        "vLLM drops or refuses a message that is an object or has another route's parts, so it gets this route's",
    ),
    Rewrite(
        "failed_call",
        result_content.with_failures_labelled,
        "vLLM drops the mark of a failed or unfinished call, so its result starts with a label",
    ),
    Rewrite(
        "documents",
        documents.with_documents_as_text,
        "vLLM drops or refuses a document, so it becomes its text, or a note if it has none",
    ),
    Rewrite(
        "image_detail",
        _each_entry(documents.with_image_details),
        "vLLM refuses an image with no detail or an unknown one, so it gets the default",
    ),
    Rewrite(
        "refusal",
        _each_entry(history.with_refusal_as_text),
        "vLLM may drop an earlier refusal, so it becomes the answer's text",
        (CHAT,),
    ),
    Rewrite(
        "reasoning_content",
        _each_entry(history.with_reasoning_renamed),
        "/tokenize and older vLLMs drop the field that most agents send their reasoning back in, so it is renamed",
        (CHAT,),
        only_ours=False,
    ),
    Rewrite(
        "reasoning_part",
        history.with_reasoning_apart,
        "vLLM refuses a part that holds reasoning, or glues it to the answer, so it becomes the reasoning",
    ),
    Rewrite(
        "encrypted_reasoning",
        _each_entry(history.without_encrypted_reasoning),
        "vLLM refuses reasoning that has an encrypted copy, so only its text is kept",
        (RESPONSES,),
    ),
    Rewrite(
        "several_parts",
        _each_entry(history.with_parts_joined),
        "vLLM reads only the first part of an answer or of reasoning, so the parts become one",
        (RESPONSES,),
    ),
    Rewrite(
        "prefill",
        history.with_last_answer_continued,
        "vLLM would close a last message of the model's, so it is told to continue it",
        (MESSAGES,),
    ),
    Rewrite(
        "system_text",
        instructions.with_system_as_text,
        "vLLM glues system blocks, and drops one that starts with a billing line, so they become one text",
        (MESSAGES,),
    ),
    Rewrite(
        "system_in_place",
        instructions.with_system_messages_carried,
        "vLLM may glue a system message to the first, which also loses the prefix cache, so it is kept in place",
        (MESSAGES,),
    ),
    Rewrite(
        "stored_system_item",
        instructions.with_system_items_carried,
        "vLLM drops a system item from a stored conversation, so it is kept in place",
        (RESPONSES,),
    ),
)
CONVERSATION_REWRITES = (
    Rewrite(
        "carried_system",
        _each_entry(instructions.restored),
        "a system message that was kept in place passed through vLLM as a result, and gets its role back",
        only_ours=False,
    ),
    Rewrite(
        "split_turn",
        messages.with_items_joined,
        "vLLM made several turns of one turn's reasoning, text and calls, so they are joined",
        (RESPONSES,),
    ),
    Rewrite(
        "glued_parts",
        _each_entry(messages.with_parts_unglued),
        "a template may put nothing between two parts, so a new line keeps them apart",
    ),
    Rewrite(
        "refused_call",
        messages.with_refused_calls_explained,
        "a refused call came back under another name, so it is as the model wrote it, and its result says why",
    ),
    Rewrite(
        "cut_call",
        _each_part(messages.emptied_if_cut, "tool_calls"),
        "a cut call would fail every later turn or be imitated, so it has no arguments",
        only_ours=False,
    ),
    Rewrite(
        "tool_reference",
        messages.with_references_as_text,
        "the template refuses a reference to a tool, so it becomes a sentence",
        only_ours=False,
    ),
    Rewrite(
        "unreadable_media",
        messages.with_media_as_notes,
        "the model takes no media of this kind, or not so many, so a note says what was left out",
    ),
    Rewrite(
        "result_order",
        results.with_results_in_order,
        "the template shows no call ids, so results follow their calls' order, and a note stands for a missing one",
    ),
    Rewrite(
        "quoted_think",
        messages.with_answers_whole,
        "the template drops an answer up to a closing tag of reasoning that it quotes, so it is marked as an answer",
    ),
    Rewrite(
        "developer_role",
        instructions.with_developer_as_system,
        "vLLM would move a developer message to the front, so it becomes a system message where it stands",
    ),
    Rewrite(
        "false_system_message",
        instructions.with_false_notes_disclaimed,
        "text in system_message tags could pass for a late system message, so a line before it says that it is not",
    ),
    CONTROL_TOKENS,
    Rewrite(
        "leading_instructions",
        instructions.with_one_leading_message,
        "the template takes one system message at the start, so those there become one",
        only_ours=False,
    ),
    Rewrite(
        "late_instruction",
        instructions.with_late_instructions_as_notes,
        "the template refuses a late system or developer message, so it becomes a user's, in system_message tags",
        only_ours=False,
    ),
    Rewrite(
        "no_user_message",
        instructions.with_a_question,
        "the template refuses a conversation that no user's message opens, so a note stands for one",
    ),
    Rewrite(
        "effort",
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
    if target.is_ours:
        _refuse_unserved_fields(body, target)
    rewritten, applied = _apply((*BODY_REWRITES, *more), body, target)
    with reading_json():
        if target.route != RESPONSES:
            return RewrittenBody(rewritten, applied, tools.provider_tools(body, target))
        left_out = tools.provider_tools(tools.with_additional_tools(body), target)
        return RewrittenBody(rewritten, applied, left_out, tools.originals(body, rewritten))


def rewrite_conversation(conversation: Conversation, target: Target) -> Conversation:
    """Raises RequestError."""
    chat: Json = {"messages": conversation.messages, "tools": conversation.tools, "options": conversation.options}
    chat, applied = _apply(CONVERSATION_REWRITES, chat, target)
    return Conversation(**chat, applied=applied)


def _apply(rewrites: Iterable[Rewrite], request: Json, target: Target) -> tuple[Json, tuple[Rewrite, ...]]:
    applied = []
    with reading_json():
        for rewrite in rewrites:
            if target.route in rewrite.routes and (target.is_ours or not rewrite.only_ours):
                rewritten = rewrite.apply(request, target)
                if rewritten != request:
                    request = rewritten
                    applied.append(rewrite)
    return request, tuple(applied)


def _refuse_unserved_fields(body: Json, target: Target) -> None:
    """vLLM would pass over these, though a reply made without them is not the one that was asked for."""
    for field, reason in _UNSERVED[target.route].items():
        if body.get(field):
            raise RequestError(f"this server does not take `{field}`: {reason}")
