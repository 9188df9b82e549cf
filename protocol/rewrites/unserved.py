"""Fields that vLLM would pass over, though a reply made without them is not the one that was asked for."""

from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.routes import CHAT, MESSAGES, RESPONSES, Json, RequestError, Route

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


def refuse_unserved_fields(body: Json, target: Target) -> None:
    for field, reason in _UNSERVED[target.route].items():
        if body.get(field):
            raise RequestError(f"this server does not take `{field}`: {reason}")
