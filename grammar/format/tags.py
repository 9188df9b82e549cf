"""The format's tags. Code spells them through this table alone; the .lark files and the template show them in place."""

from typing import NamedTuple


class Element(NamedTuple):
    """One of the format's elements, and the other names that models give it."""

    name: str
    aliases: tuple[str, ...] = ()
    named: bool = False
    """Its opener carries a name, as in `<function=NAME>`."""

    @property
    def spellings(self) -> tuple[str, ...]:
        return self.name, *self.aliases

    @property
    def any_spelling(self) -> str:
        """The spellings as the choices of a regular expression."""
        return "|".join(self.spellings)

    @property
    def stem(self) -> str:
        """What the opener begins with, however it goes on."""
        return f"<{self.name}"

    @property
    def open(self) -> str:
        """The opener, up to the name if it carries one."""
        return f"{self.stem}=" if self.named else f"{self.stem}>"

    @property
    def close(self) -> str:
        return f"</{self.name}>"

    def opener(self, name: str) -> str:
        return f"{self.open}{name}>"


CALL = Element("tool_call", ("toolcall", "tool-call", "tool_calls", "function_call", "function_calls"))
FUNCTION = Element("function", ("func", "invoke"), named=True)
PARAMETER = Element("parameter", ("param", "argument", "arg"), named=True)
THINK = Element("think")
RESULT = Element("tool_response")

# Elements that only drift brings: one round the arguments, and one round the tool's name.
ARGUMENTS = Element("arguments", ("parameters", "params", "args"))
TOOL_NAME = Element("name", ("tool_name", "function_name"))

# The strict form's markup, with its line breaks.
NAME_END = ">\n"
CALL_START = f"{CALL.open}\n{FUNCTION.open}"
VALUE_END = f"\n{PARAMETER.close}\n"
CALL_END = f"{FUNCTION.close}\n{CALL.close}"
