"""Tools and model outputs that the server's tests share."""

from hashlib import sha256


def tool(name, properties, required=(), **more):
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {"type": "function", "function": {"name": name, "parameters": parameters, **more}}


def call(name, **values):
    """A call as the format has it. The values are raw text, so they can be wrong."""
    body = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    return f"<tool_call>\n<function={name}>\n{body}</function>\n</tool_call>"


def costly_tool():
    """Past the grammar's budget: it has thousands of keys, which share no prefix."""
    keys = [sha256(str(number).encode()).hexdigest()[:12] for number in range(3000)]
    return tool("costly", {key: {"type": "integer"} for key in keys})


_TIDE = {"port": {"type": "string"}, "days": {"type": "integer", "maximum": 14}}
TIDE = tool("tide", _TIDE, ["port"])
STRICT_TIDE = tool("tide", _TIDE, ["port"], strict=True)
CLOCK = tool("clock", {})
TOOLS = [TIDE, CLOCK]

THOUGHT = "Hm.\n</think>\n\n"
GOOD = call("tide", port="Ely", days=3)
GOOD_CALL = ("tide", {"port": "Ely", "days": 3})
CLOCK_CALL = ("clock", {})
