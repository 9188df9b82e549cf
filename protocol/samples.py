"""A small tool conversation, to find out what a chat template does."""

from hermes_xml.protocol.routes import Json

SAMPLE_NAME = "tide_table"
SAMPLE_ARGUMENTS = {
    "harbour": 'Port "Ellery"\n<north>',
    "days": 3,
    "metric": True,
    "hours": [6, 18],
    "datum": {"id": "a"},
}
_TYPES = {"harbour": "string", "days": "integer", "metric": "boolean", "hours": "array", "datum": "object"}
_SCHEMA = {"type": "object", "properties": {key: {"type": kind, "description": key} for key, kind in _TYPES.items()}}

SAMPLE_TOOL: Json = {
    "type": "function",
    "function": {"name": SAMPLE_NAME, "description": "Look up the tides.", "parameters": _SCHEMA},
}
SAMPLE_QUESTION: Json = {"role": "user", "content": "When is high water?"}
SAMPLE_RESULT: Json = {"role": "tool", "tool_call_id": "call00001", "content": "At noon."}
_CALL = {"id": "call00001", "type": "function", "function": {"name": SAMPLE_NAME, "arguments": SAMPLE_ARGUMENTS}}
SAMPLE_HISTORY: list[Json] = [
    SAMPLE_QUESTION,
    {"role": "assistant", "content": "", "tool_calls": [_CALL]},
    SAMPLE_RESULT,
]
