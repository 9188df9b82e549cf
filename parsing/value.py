"""Turn a parameter's raw text into JSON, by the type that the signature gives its key."""

from dataclasses import dataclass, field

from hermes_xml.grammar.schema.normalise import covered, type_of
from hermes_xml.grammar.schema.pattern_search import search
from hermes_xml.grammar.schema.shapes import ANY, Array, Constant, Number, Object, Shape, String
from hermes_xml.parsing.call import Call
from hermes_xml.parsing.loose_json import LooseJson, escape_text, loads, read_whole

_PYTHON_SCALARS = ("True", "False", "None")


@dataclass
class _Accepted:
    """What a key takes, over all the forms of its tool."""

    any_string: bool = False
    strings: set[str] = field(default_factory=set)
    types: set[str] = field(default_factory=set)
    """Its types other than string."""

    @property
    def untyped(self) -> bool:
        return self.any_string and self.types >= {"null", "boolean", "number", "array", "object"}


def _shapes(form: Object, key: str) -> list[Shape]:
    if key in form.properties:
        return [form.properties[key]]
    matching = [shape for pattern, shape in form.patterns if search(pattern, key) is not False]
    return matching or ([form.additional] if form.additional else [])


def _accepted(call: Call, key: str) -> _Accepted:
    forms = call.signature.forms if call.signature else ()
    accepted = _Accepted()
    for option in [option for form in forms for shape in _shapes(form, key) for option in shape.options] or ANY.options:
        match option:
            case String():
                accepted.any_string = True
            case Constant(str() as text):
                accepted.strings.add(text)
            case Constant(value):
                accepted.types.add(type_of(value))
            case Number(integer):
                accepted.types |= covered(["integer" if integer else "number"])
            case Array() | Object():
                accepted.types.add("array" if isinstance(option, Array) else "object")
    return accepted


class Value:
    """A string streams from its first character, and an array or object likewise. The rest waits for its end."""

    def __init__(self, call: Call, key: str) -> None:
        self._call = call
        self._key = key
        self._accepted = _accepted(call, key)
        self._raw: list[str] = []
        self._json = LooseJson()
        self._json_sent = 0
        self._trailing = False
        self._is_string = False
        if self._accepted.any_string and not self._accepted.types:
            self._begin_string()
        elif self._streams_json:
            call.write_key(key)

    @property
    def _streams_json(self) -> bool:
        accepted = self._accepted
        return not accepted.any_string and not accepted.strings and not accepted.types.isdisjoint(("array", "object"))

    @property
    def is_free_text(self) -> bool:
        return self._accepted.any_string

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
            self._call.write_open("".join(reader.pieces[self._json_sent : reader.open_pieces]))
            self._json_sent = reader.open_pieces

    def _begin_string(self) -> None:
        self._is_string = True
        self._call.write_key(self._key)
        self._call.write_open('"' + escape_text("".join(self._raw)))

    def finish(self) -> None:
        call, key, reader = self._call, self._key, self._json
        raw = "".join(self._raw)
        as_string = f'"{escape_text(raw)}"'
        if self._is_string:
            call.write('"')
            call.record(key, as_string)
            return
        if not reader.failed:
            reader.end_word()
        parsed = "".join(reader.pieces) if reader.done and not reader.failed and not self._trailing else None
        if self._streams_json:
            self._finish_streamed(parsed, raw, as_string)
        elif raw in self._accepted.strings:
            call.put(key, as_string)
        elif self._accepted.any_string:
            self._finish_ambiguous(parsed, raw, as_string)
        else:
            call.put(key, self._closed_value(parsed, raw) or as_string)

    def _finish_streamed(self, parsed: str | None, raw: str, as_string: str) -> None:
        call, key, reader = self._call, self._key, self._json
        unsent = "".join(reader.pieces[self._json_sent :])
        if parsed is not None:
            self._note_if(reader.repaired and raw not in _PYTHON_SCALARS)
            call.write(unsent)
            call.record(key, parsed)
            return
        # What was sent cannot be taken back. It is closed, and the key is given again: the last value wins.
        unescaped = _unescaped(raw)
        self._note_if(unescaped is not None)
        if reader.pieces:
            call.write(unsent + reader.closing())
            call.put(key, unescaped or as_string)
        else:
            call.write(unescaped or as_string)
            call.record(key, unescaped or as_string)

    def _finish_ambiguous(self, parsed: str | None, raw: str, as_string: str) -> None:
        """A string is allowed, so the text is something else only if it plainly is."""
        exact = not self._json.repaired or raw in _PYTHON_SCALARS
        if parsed is None:
            plainly = False
        elif self._accepted.untyped:
            plainly = exact
        else:
            kind = type_of(loads(parsed))
            scalar_is_plain = exact and raw == raw.strip()
            plainly = kind in self._accepted.types and (scalar_is_plain or raw.lstrip()[0] in "[{")
        if parsed is not None and plainly:
            self._note_if(not exact)
            self._call.put_either(self._key, parsed, parsed if self._accepted.untyped else as_string)
        else:
            self._call.put(self._key, as_string)

    def _closed_value(self, parsed: str | None, raw: str) -> str | None:
        """A number, a literal or an enum's member; None if the text is none of these."""
        strings = self._accepted.strings
        if raw.strip() in strings:
            self._note_if(True)
            return f'"{escape_text(raw.strip())}"'
        if parsed is None:
            return None
        value = loads(parsed)
        if not self._accepted.types and not (isinstance(value, str) and value in strings):
            return None
        self._note_if(
            isinstance(value, str) or raw != raw.strip() or (self._json.repaired and raw not in _PYTHON_SCALARS)
        )
        whole, _, fraction = parsed.partition(".")
        wants_integer = "number" not in self._accepted.types and isinstance(value, float)
        return whole if wants_integer and fraction and not fraction.strip("0") else parsed

    def _note_if(self, loose: bool) -> None:
        if loose:
            self._call.note("loose_value", self._call.given[self._key], "plain JSON", self._key)


def _unescaped(raw: str) -> str | None:
    """An array or object that was escaped as if it stood in a string."""
    once = read_whole(f'"{raw}"') if '\\"' in raw else None
    inner = once and read_whole(loads("".join(once.pieces)))
    return "".join(inner.pieces) if inner and inner.pieces[0] in "[{" else None
