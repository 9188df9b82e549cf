"""One call being read: its arguments as JSON, what has been sent of them, and what was wrong."""

from collections.abc import Callable
from itertools import combinations, islice
from typing import Any

from hermes_xml.grammar.schema.toolset import Signature, Toolset
from hermes_xml.parsing.causes import CAUSES, Finding
from hermes_xml.parsing.checking import Misfit, check
from hermes_xml.parsing.events import Outcome
from hermes_xml.parsing.loose_json import escape_text, loads

_MAX_READINGS = 16


class Call:
    def __init__(self, toolset: Toolset, name: str, offset: int, send: Callable[[str, str], None] | None) -> None:
        """`send` takes the name and the next fragment. Without it, the call is held until it is whole."""
        self.name = name
        self.offset = offset
        self.signature: Signature | None = toolset.signatures.get(name)
        self.declared = self.signature.keys if self.signature else frozenset()
        self.findings: list[Finding] = []
        self.given: dict[str, int] = {}
        """Each key, with the offset of its tag."""
        self._send = send
        self._values: dict[str, str] = {}
        self._ambiguous: dict[str, str] = {}
        self._unsent = ["{"]
        self._separator = ""

    def note(self, code: str, offset: int, expected: str, key: str | None = None) -> None:
        if not self.findings or (code, key) != (self.findings[-1].code, self.findings[-1].key):
            self.findings.append(Finding(code, offset, expected, self.name, key))

    def lacks(self, key: str) -> bool:
        """Whether `key` is declared and not yet given."""
        return key in self.declared and key not in self.given

    def claim(self, key: str, offset: int) -> None:
        if key in self.given:
            self.note("repeated_key", offset, "each key once", key)
        self.given[key] = offset
        self._values[key] = "null"
        self._ambiguous.pop(key, None)

    def write_key(self, key: str) -> None:
        self.write_open(f'{self._separator}"{escape_text(key)}')
        self.write('": ')
        self._separator = ", "

    def write(self, text: str) -> None:
        """Text after which a client could close the call. It waits for the next open string."""
        self._unsent.append(text)

    def write_open(self, text: str) -> None:
        """Text that ends inside a JSON string."""
        self._unsent.append(text)
        if self._send:
            self._send(self.name, "".join(self._unsent))
            self._unsent.clear()

    def record(self, key: str, value: str) -> None:
        """Keep a value that has been written."""
        self._values[key] = value

    def put(self, key: str, value: str) -> None:
        """Write and keep a whole value."""
        self.write(f'{self._separator}"{escape_text(key)}": {value}')
        self._separator = ", "
        self.record(key, value)

    def put_either(self, key: str, value: str, as_string: str) -> None:
        """A value that may also be a string. The whole call decides."""
        self._values[key], self._ambiguous[key] = value, as_string

    def finish(self) -> None:
        misfits = self._settle() if self.signature else [Misfit("undeclared_tool", None, "a declared tool")]
        for key in self._ambiguous:
            self.put(key, self._values[key])
        self.write("}")
        for code, key_at, expected in misfits:
            offset = self.offset if key_at is None else self.given.get(key_at, self.offset)
            self.findings.append(Finding(code, offset, expected, self.name, key_at))

    def _settle(self) -> list[Misfit]:
        """Read as strings the fewest ambiguous values that make the call fit."""
        assert self.signature is not None
        arguments: dict[str, Any] = {key: loads(value) for key, value in self._values.items()}
        misfits = check(self.signature, arguments)
        if not self._ambiguous or not any(misfit.code != "unchecked_call" for misfit in misfits):
            return misfits
        # With one form, only a wrong type points to the string. A value past a bound is passed on as it is.
        several_forms = len(self.signature.forms) > 1
        blamed = tuple(key for key in self._ambiguous if ("wrong_type", key) in (misfit[:2] for misfit in misfits))
        subsets = (keys for size in range(len(self._ambiguous)) for keys in combinations(self._ambiguous, size + 1))
        for keys in (blamed, *islice(subsets, _MAX_READINGS * several_forms)):
            strings = {key: self._ambiguous[key] for key in keys}
            if keys and not check(self.signature, arguments | {key: loads(text) for key, text in strings.items()}):
                self._values |= strings
                for key in () if several_forms else keys:
                    self.note("read_as_string", self.given[key], "JSON that fits, or plain text", key)
                return []
        return misfits

    @property
    def unsent(self) -> str:
        return "".join(self._unsent)

    @property
    def arguments(self) -> str:
        return "{" + ", ".join(f'"{escape_text(key)}": {value}' for key, value in self._values.items()) + "}"

    @property
    def outcome(self) -> Outcome:
        codes = {finding.code for finding in self.findings} - {"unchecked_call"}
        return "clean" if not codes else "repaired" if all(CAUSES[code].repaired for code in codes) else "failed"
