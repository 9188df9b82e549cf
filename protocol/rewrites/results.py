"""Results in the order of their calls, which is all that pairs them in a template with no call ids.

A result never moves past a later turn of the model's, so the prompt keeps its prefix.
"""

from collections import defaultdict, deque
from itertools import dropwhile, groupby

from hermes_xml.grammar.format.tags import RESULT
from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.rewrites.walk import as_parts, text_part
from hermes_xml.protocol.routes import Json, is_instruction, objects_in, text_of

_MISSING = "[No result came back for this call.]"
_LATE = "[This is the result of an earlier call to {}.]"

_Answer = list[Json]
"""A result, and the message in which /v1/messages puts its images."""


def wraps_results(message: Json) -> bool:
    """Whether a user's message is results that the client has wrapped itself, by the test in Qwen's templates."""
    return opens_with_result(message) and text_of(message.get("content"), "").rstrip().endswith(RESULT.close)


def opens_with_result(message: Json) -> bool:
    """Some clients put words of their own after the results that they have wrapped."""
    return message.get("role") == "user" and text_of(message.get("content"), "").lstrip().startswith(RESULT.open)


def with_results_in_order(chat: Json, target: Target) -> Json:
    if not target.unsupported.call_ids:
        return chat
    messages: list[Json] = []
    calls: list[Json] = []
    earlier: dict[str, Json] = {}
    for is_models, run in groupby(chat["messages"], lambda message: message.get("role") == "assistant"):
        turn = list(run)
        if is_models:
            earlier |= {_id(call, "id"): call for call in calls if call.get("id")}
            calls = [call for message in turn for call in objects_in(message.get("tool_calls"))]
        messages += turn if is_models or any(map(opens_with_result, turn)) else _in_order(turn, calls, earlier, target)
    return {**chat, "messages": messages}


def _has_note_among_results(turn: list[Json], target: Target) -> bool:
    """An instruction that the template refuses there is wrapped as a result, and would take a real one's place."""
    from_first_note = dropwhile(lambda message: not is_instruction(message), turn)
    return target.unsupported.late_instructions and any(message.get("role") == "tool" for message in from_first_note)


def _in_order(turn: list[Json], calls: list[Json], earlier: dict[str, Json], target: Target) -> list[Json]:
    """`turn` is all that stands between these calls and the model's next turn."""
    ids = [_id(call, "id") for call in calls]
    may_stay = not (calls and _has_note_among_results(turn, target))
    if may_stay and ids == [_id(message, "tool_call_id") for message in turn if message.get("role") == "tool"]:
        return turn
    answers, others = _answers_in(turn)
    by_call, strays = _paired(answers, ids, earlier)
    ordered: list[Json] = []
    for position, (call_id, own) in enumerate(zip(ids, by_call, strict=True), start=1):
        if not own:
            ordered.append({"role": "tool", "tool_call_id": call_id, "content": _MISSING})
        elif position < len(ids):
            ordered += _as_one(own)
        else:  # no call is left that a second result could pass for
            ordered += (message for answer in own for message in answer)
    for result, *images in strays:
        ordered += (_labelled(result, earlier.get(_id(result, "tool_call_id"))), *images)
    is_as_sent = ordered == [message for answer in answers for message in answer]
    return turn if may_stay and is_as_sent else [*ordered, *others]


def _id(holder: Json, key: str) -> str:
    return str(holder.get(key) or "")


def _answers_in(turn: list[Json]) -> tuple[list[_Answer], list[Json]]:
    """The results, and the other messages."""
    answers: list[_Answer] = []
    others = []
    for before, message in zip([{}, *turn], turn, strict=False):
        if message.get("role") == "tool":
            answers.append([message])
        elif holds_images_of(before, message):
            answers[-1].append(message)
        else:
            others.append(message)
    return answers, others


def holds_images_of(result: Json, message: Json) -> bool:
    """vLLM moves the images of a result on /v1/messages to a user's message after it."""
    if result.get("role") != "tool" or message.get("role") != "user":
        return False
    return {part.get("type") for part in objects_in(message.get("content"))} == {"image_url"}


def _paired(
    answers: list[_Answer], ids: list[str], earlier: dict[str, Json]
) -> tuple[list[list[_Answer]], list[_Answer]]:
    """The answers to each call, and those to none. Where ids repeat or say nothing, the order decides."""
    by_call: list[list[_Answer]] = [[] for _ in ids]
    positions: defaultdict[str, deque[int]] = defaultdict(deque)
    for position, call_id in enumerate(ids):
        positions[call_id].append(position)
    unpaired = []
    for answer in answers:
        if waiting := positions.get(_id(answer[0], "tool_call_id")):
            by_call[waiting.popleft() if len(waiting) > 1 else waiting[0]].append(answer)
        else:
            unpaired.append(answer)
    ids_tell = any(by_call) and all(ids)
    unanswered = deque(own for own in by_call if not own)
    strays: list[_Answer] = []
    for answer in unpaired:
        call_id = _id(answer[0], "tool_call_id")
        is_anothers = call_id in earlier or (call_id and ids_tell)
        (unanswered.popleft() if unanswered and not is_anothers else strays).append(answer)
    return by_call, strays


def _as_one(answers: list[_Answer]) -> _Answer:
    """A second result of one call would be read as the next call's."""
    (first, *_), *more = answers
    if not more:
        return answers[0]
    parts = [part for result, *_ in answers for part in as_parts(result.get("content"))]
    return [{**first, "content": parts}, *(image for _, *images in answers for image in images)]


def _labelled(result: Json, call: Json | None) -> Json:
    if call is None:
        return result
    label = text_part(_LATE.format(call["function"]["name"]))
    return {**result, "content": [label, *as_parts(result.get("content"))]}
