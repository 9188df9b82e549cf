"""Tools and messages that the tests of the commands share."""

from tests.samples import tool


def user(text="When is high water?"):
    return {"role": "user", "content": text}


def assistant(text="", *calls):
    """Each call is an id and the text of its arguments."""
    listed = [{"id": id, "type": "function", "function": {"name": "tide_table", "arguments": a}} for id, a in calls]
    return {"role": "assistant", "content": text, **({"tool_calls": listed} if calls else {})}


def result(call_id, text="At noon."):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


TIDES = tool(
    "tide_table", {"harbour": {"type": "string"}, "days": {"type": "integer"}}, ["harbour"], description="Marées."
)
CALL = "<tool_call>\n<function=tide_table>\n<parameter=harbour>\nPort Ellery\n</parameter>\n</function>\n</tool_call>"
DRIFTED = CALL.replace("<parameter=harbour>", "<parameter harbour>")


FLAT_TIDES = {"type": "function", **TIDES["function"]}
ANTHROPIC_TIDES = {"name": "tide_table", "input_schema": TIDES["function"]["parameters"]}
_LATE = {"role": "system", "content": "Be brief."}
LATE_SYSTEM_REQUESTS = {
    "chat": {"messages": [user(), _LATE], "tools": [TIDES]},
    "messages": {"system": "Help.", "messages": [user(), _LATE], "tools": [ANTHROPIC_TIDES]},
    "responses": {"instructions": "Help.", "input": [{**_LATE, "role": "developer"}, user()], "tools": [FLAT_TIDES]},
}
