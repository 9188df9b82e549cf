"""Turn a parameter's raw text into JSON, by the type that the signature gives its key."""

from collections.abc import Iterable

from hermes_xml.grammar.schema.json_types import covered, kind_of_option, type_of
from hermes_xml.grammar.schema.shapes import ANY, Constant, Number, Option, String, options_of
from hermes_xml.parsing.call import Call
from hermes_xml.parsing.loose_json import LooseJson, escape_text, json_string, loads, strict_json
from hermes_xml.parsing.value_repairs import repaired_container, with_enum_case

_PYTHON_SCALARS = ("True", "False", "None")
_CONTAINERS = frozenset({"array", "object"})
_ALL_BUT_STRING = _CONTAINERS | {"null", "boolean", "number"}


class _Accepted:
    """What a key takes, over all the forms of its tool."""

    def __init__(self, options: Iterable[Option]) -> None:
        self.any_string = False
        self.strings: set[str] = set()
        self.types: set[str] = set()
        """Its types other than string."""
        for option in options:
            match option:
                case String():
                    self.any_string = True
                case Constant(str() as text):
                    self.strings.add(text)
                case Constant(value):
                    self.types.add(type_of(value))
                case Number(integer):
                    self.types |= covered(["integer" if integer else "number"])
                case _:
                    self.types.add(kind_of_option(option))
        self.takes_no_string = not self.any_string and not self.strings
        self.untyped = self.any_string and self.types >= _ALL_BUT_STRING


def in_enum_case(call: Call, key: str, value: str) -> str:
    """`value` with its enum members in their own letter case. A change is reported."""
    corrected = with_enum_case(value, call.shapes_of(key))
    if corrected != value:
        call.note("enum_case", call.given[key], "the enum's own letter case", key)
    return corrected


class Value:
    """A string streams from its first character, and an array or object likewise. The rest waits for its end."""

    def __init__(self, call: Call, key: str) -> None:
        self._call = call
        self._key = key
        self._accepted = accepted = _Accepted(options_of(call.shapes_of(key)) or ANY.options)
        self._streams_json = accepted.takes_no_string and not accepted.types.isdisjoint(_CONTAINERS)
        self._raw: list[str] = []
        self._json = LooseJson()
        self._json_sent = 0
        self._trailing = False
        """Text stands after the end of the JSON."""
        self._is_string = False
        if accepted.any_string and not accepted.types:
            self._begin_string()

    @property
    def is_free_text(self) -> bool:
        return self._accepted.any_string

    @property
    def may_hold_tags(self) -> bool:
        return self._accepted.any_string or any("<" in member for member in self._accepted.strings)

    @property
    def in_json_string(self) -> bool:
        return self._streams_json and self._json.in_string

    def feed(self, text: str) -> None:
        self._raw.append(text)
        if self._is_string:
            self._call.write_open(escape_text(text))
            return
        reader = self._json
        self._trailing |= bool(text[reader.feed(text) :].strip())
        if self._accepted.any_string and (reader.failed or self._trailing):
            self._begin_string()
        elif self._streams_json and reader.open_pieces > self._json_sent:
            if not self._json_sent:  # not before, since the key may yet be left out
                self._call.write_key(self._key)
            self._call.write_open("".join(reader.pieces[self._json_sent : reader.open_pieces]))
            self._json_sent = reader.open_pieces

    def _begin_string(self) -> None:
        self._is_string = True
        self._call.write_key(self._key)
        self._call.write_open('"' + escape_text("".join(self._raw)))

    def finish(self) -> None:
        call, key = self._call, self._key
        raw = "".join(self._raw)
        as_string = json_string(raw)
        if self._is_string:
            call.write('"')
            call.record(key, as_string)
        elif call.signature and call.signature.means_absent(key, raw):
            call.note("left_empty", call.given[key], "a value, or no such parameter", key)
        elif raw in self._accepted.strings:
            call.put(key, as_string)
        elif self._accepted.any_string:
            self._finish_ambiguous(raw, as_string)
        else:
            read = self._container if self._streams_json else self._scalar
            self._put(in_enum_case(call, key, read(raw) or as_string))

    def _parsed(self) -> str | None:
        """The text as strict JSON, if it is one value and nothing else."""
        parsed = self._json.finish()
        return None if self._trailing else parsed

    def _put(self, value: str) -> None:
        call, reader = self._call, self._json
        if self._json_sent:
            call.write("".join(reader.pieces[self._json_sent :]) + reader.closing())
        if self._json_sent and value == self._parsed():
            call.record(self._key, value)
        else:  # what was sent cannot be taken back, so the key is given again: the last value wins
            call.put(self._key, value)

    def _container(self, raw: str) -> str | None:
        parsed = self._parsed()
        value = repaired_container(raw, parsed, self._call.shapes_of(self._key)) or parsed
        self._note_if(value is not None and (value != parsed or not self._is_plain(raw)))
        return value

    def _finish_ambiguous(self, raw: str, as_string: str) -> None:
        """A string is allowed, so the text is something else only if it plainly is."""
        parsed = self._parsed()
        if parsed is None or not self._is_plainly_json(parsed, raw):
            self._call.put(self._key, as_string)
            return
        self._note_if(not self._is_plain(raw))
        self._call.put_either(self._key, parsed, parsed if self._accepted.untyped else as_string)

    def _is_plainly_json(self, parsed: str, raw: str) -> bool:
        if self._accepted.untyped:
            return self._is_plain(raw)
        if type_of(loads(parsed)) not in self._accepted.types:
            return False
        return raw.lstrip().startswith(("[", "{")) or (self._is_plain(raw) and raw == raw.strip())

    def _is_plain(self, raw: str) -> bool:
        """Whether the JSON needed no repair. The template itself may write `True`."""
        return not self._json.repaired or raw in _PYTHON_SCALARS

    def _scalar(self, raw: str) -> str | None:
        """A number, a literal or an enum's member; None if the text is none of these."""
        accepted = self._accepted
        padded = raw != raw.strip()
        if member := self._member(raw.strip()):
            self._note_if(padded)
            return member
        if (parsed := self._parsed()) is None:
            return None
        value = loads(parsed)
        if isinstance(value, str) and (unquoted := self._member(value) or self._unquoted(value)):
            self._note_if(True)
            return unquoted
        if not accepted.types:
            return None
        self._note_if(isinstance(value, str) or padded or not self._is_plain(raw))
        whole, _, fraction = parsed.partition(".")
        is_whole_number = isinstance(value, float) and fraction != "" and not fraction.strip("0")
        return whole if is_whole_number and "number" not in accepted.types else parsed

    def _member(self, word: str) -> str | None:
        """The word as JSON, if it is an enum's member but for its letter case."""
        written = json_string(word)
        member = with_enum_case(written, self._call.shapes_of(self._key))
        return written if loads(member) in self._accepted.strings else None

    def _unquoted(self, text: str) -> str | None:
        """A number or a boolean that stood in quotes, where the key takes no string: `"5"`."""
        value = text.strip()
        if strict_json(text) != value or not self._accepted.takes_no_string:
            return None
        return value if type_of(loads(value)) in self._accepted.types - {"null"} else None

    def _note_if(self, loose: bool) -> None:
        if loose:
            self._call.note("loose_value", self._call.given[self._key], "plain JSON", self._key)
