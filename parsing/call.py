"""One call being read: its arguments as JSON, what has been sent of them, and what was wrong."""

from collections.abc import Callable, Iterator, Mapping
from enum import Enum, auto
from itertools import combinations, islice
from typing import Any, NamedTuple

from hermes_xml.grammar.schema.checking import CheckBudget, Misfit, check
from hermes_xml.grammar.schema.shapes import Shape, String, options_of
from hermes_xml.grammar.schema.signature import Signature
from hermes_xml.parsing.causes import CAUSES, MISFITS, STEERED_CALL, Finding
from hermes_xml.parsing.events import Code, Outcome
from hermes_xml.parsing.loose_json import escape_text, json_object, json_string, loads, members
from hermes_xml.parsing.value_repairs import default_of, with_defaults

_MAX_READINGS = 16

Send = Callable[["Call", str], None]
"""Takes a call and the next fragment of its arguments."""


class Unreadable(Exception):
    """The block is not a call that can be read. The message says what was expected."""


class Cut(Exception):
    """The text ended, or another call began, before this one was complete."""


class Tools(NamedTuple):
    """A turn's tools, with the budget that its calls share for their checks."""

    signatures: Mapping[str, Signature]
    budget: CheckBudget
    refuse_steered: bool = False
    refuse_undeclared: bool = False

    def declared_name(self, name: str) -> str:
        """The name, in the letter case of the one tool that it matches."""
        if name in self.signatures:
            return name
        alike = [declared for declared in self.signatures if declared.lower() == name.lower()]
        return alike[0] if len(alike) == 1 else name

    def refusal_codes(self, signature: Signature | None) -> tuple[Code, ...]:
        """What keeps a call to this tool from running, beside a doubt, which keeps any."""
        codes = STEERED_CALL if self.refuse_steered else ()
        if signature is None:
            return (*codes, "undeclared_tool") if self.refuse_undeclared else codes
        return codes + MISFITS if signature.strict else codes


class Zone(Enum):
    """What stands in a stretch of a call's text."""

    MARKUP = auto()
    KEY = auto()
    """A key, or the tool's name."""
    VALUE = auto()
    OPENER = auto()
    VALUE_CLOSER = auto()
    CALL_CLOSER = auto()


class Stretch(NamedTuple):
    """It runs from `start` to the start of the next."""

    start: int
    zone: Zone
    key: str | None = None


class Call:
    """Readers write a call's members here. It sends on only text that ends inside a string, which cannot be run."""

    def __init__(self, tools: Tools, name: str, offset: int, send: Send | None) -> None:
        """Without `send`, the call is held until it is whole."""
        self.tools = tools
        self.name = tools.declared_name(name)
        self.offset = offset
        self.signature = tools.signatures.get(self.name)
        self.is_strict = self.signature is not None and self.signature.strict
        self.declared = self.signature.keys if self.signature else frozenset()
        self.findings: list[Finding] = []
        self.given: dict[str, int] = {}
        """Each key, with the offset of its tag."""
        self.keys_in_order: list[str] = []
        """A key that is given twice stands here twice."""
        self.ended_by_opener: set[str] = set()
        """The keys whose closer was a bare `<parameter>`, taken to have lost its slash."""
        self.stretches = [Stretch(offset, Zone.MARKUP)]
        self.refusal_codes = tools.refusal_codes(self.signature)
        # A refusal has another name, and a stream cannot take a name back.
        self._send = None if self.refusal_codes else send
        self.values: dict[str, str] = {}
        """Each key's value, as JSON."""
        self._ambiguous: dict[str, str] = {}
        self._unsent = ["{"]
        self._separator = ""
        if self.name != name:
            self.note("name_case", offset, "the name in the tool's own letter case")

    def note(self, code: Code, offset: int, expected: str, key: str | None = None) -> None:
        if not self.findings or (code, key) != (self.findings[-1].code, self.findings[-1].key):
            self.findings.append(Finding(code, offset, expected, self.name, key))

    def has_finding(self, key: str | None, *codes: Code) -> bool:
        return any(finding.key == key and finding.code in codes for finding in self.findings)

    def string_of(self, key: str) -> str | None:
        value = self.values.get(key, "")
        return loads(value) if value.startswith('"') else None

    def takes_text(self, key: str) -> bool:
        """Whether the key's value was read as a string that may be any text."""
        options = options_of(self.shapes_of(key))
        is_free = not options or any(isinstance(option, String) for option in options)
        return is_free and self.values.get(key, "").startswith('"')

    def requires(self, key: str) -> bool:
        return self.signature is not None and all(key in form.required for form in self.signature.forms)

    def default_of(self, key: str) -> str | None:
        """What the key would be given, if the model left it out."""
        if not (self.signature and self.is_strict and self.requires(key)):
            return None
        properties = self.signature.schema.get("properties")
        return default_of(properties.get(key), self.signature.schema) if isinstance(properties, dict) else None

    def restarts(self, given_up: "Call") -> bool:
        """Whether it is that call, written again from its start."""
        return self.name == given_up.name and all(
            (self.string_of(key) or self.values.get(key, "")).startswith(
                (given_up.string_of(key) or value).strip('"\n')
            )
            for key, value in given_up.values.items()
        )

    def lacks(self, key: str) -> bool:
        """Whether `key` is declared and not yet given."""
        return key in self.declared and key not in self.given

    @property
    def takes_any_key(self) -> bool:
        return self.signature is not None and not all(form.closed for form in self.signature.forms)

    def shapes_of(self, key: str) -> list[Shape]:
        return self.signature.shapes_of(key, self.tools.budget.patterns) if self.signature else []

    def claim(self, key: str, offset: int) -> None:
        if key in self.given:
            self.note("repeated_key", offset, "each key once", key)
        self.given[key] = offset
        self.keys_in_order.append(key)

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
            self._send(self, "".join(self._unsent))
            self._unsent.clear()

    def record(self, key: str, value: str) -> None:
        """Keep a value that has been written."""
        self.values[key] = value
        self._ambiguous.pop(key, None)

    def put(self, key: str, value: str) -> None:
        """Write and keep a whole value."""
        self.write(f"{self._separator}{json_string(key)}: {value}")
        self._separator = ", "
        self.record(key, value)

    def put_either(self, key: str, value: str, as_string: str) -> None:
        """A value that may also be a string. The whole call decides."""
        self.values[key] = value
        self._ambiguous[key] = as_string

    def finish(self) -> None:
        if self.signature and self.is_strict:
            self._fill_defaults(self.signature)
        undeclared = [Misfit("undeclared_tool", None, "a declared tool")]
        misfits = self._settle(self.signature) if self.signature else undeclared
        for key in list(self._ambiguous):
            self.put(key, self.values[key])
        self.write("}")
        for code, key_at, expected in misfits:
            offset = self.offset if key_at is None else self.given.get(key_at, self.offset)
            self.findings.append(Finding(code, offset, expected, self.name, key_at))

    def fits(self) -> bool:
        """Whether it is a valid call of a declared tool."""
        return self.signature is not None and not check(self.signature, self._loaded(), self.tools.budget)

    def _fill_defaults(self, signature: Signature) -> None:
        written = self.arguments
        filled = with_defaults(written, signature.schema, signature.schema)
        for key, value in members(filled) if filled != written else ():
            if value != self.values.get(key):
                self.note("default_value", self.given.get(key, self.offset), "every required key", key)
                self.put(key, value)

    def _loaded(self) -> dict[str, Any]:
        return {key: loads(value) for key, value in self.values.items()}

    def _settle(self, signature: Signature) -> list[Misfit]:
        """Read as strings the fewest ambiguous values that make the call fit. Returns what still does not."""
        arguments = self._loaded()
        misfits = check(signature, arguments, self.tools.budget)
        if all(misfit.code == "unchecked_call" for misfit in misfits):
            return misfits
        for keys in self._readings(signature, misfits):
            strings = {key: self._ambiguous[key] for key in keys}
            if check(signature, arguments | {key: loads(text) for key, text in strings.items()}, self.tools.budget):
                continue
            self.values |= strings
            if len(signature.forms) == 1:
                for key in keys:
                    self.note("read_as_string", self.given[key], "JSON that fits, or plain text", key)
            return []
        return misfits

    def _readings(self, signature: Signature, misfits: list[Misfit]) -> Iterator[tuple[str, ...]]:
        """The sets of ambiguous keys to try as strings."""
        # With one form, only a wrong type points to the string. A value past a bound is passed on as it is.
        mistyped = {misfit.key for misfit in misfits if misfit.code == "wrong_type"}
        if blamed := tuple(key for key in self._ambiguous if key in mistyped):
            yield blamed
        if len(signature.forms) > 1:
            sizes = range(1, len(self._ambiguous) + 1)
            subsets = (keys for size in sizes for keys in combinations(self._ambiguous, size))
            yield from islice(subsets, _MAX_READINGS)

    @property
    def unsent(self) -> str:
        return "".join(self._unsent)

    @property
    def arguments(self) -> str:
        return json_object(self.values.items())

    @property
    def outcome(self) -> Outcome:
        codes = {finding.code for finding in self.findings if finding.code != "unchecked_call"}
        if not codes:
            return "clean"
        return "repaired" if all(CAUSES[code].repaired for code in codes) else "failed"
