"""One tool, as both the mask and the parser see it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from hermes_xml.grammar.schema.json_types import Schema
from hermes_xml.grammar.schema.keywords import GRAMMAR_KEYWORD
from hermes_xml.grammar.schema.normalise import applying
from hermes_xml.grammar.schema.regexes import PatternSearch
from hermes_xml.grammar.schema.shapes import ANY, Constant, Object, Shape, String, options_of, possible

# A model that has opened a key and has nothing for it writes nothing, or `None`.
_NULL_WORDS = ("None", "null")
_ABSENT_SPELLINGS = ("", *_NULL_WORDS)


@dataclass(frozen=True, eq=False)
class Signature:
    """One tool. Tools that share a name share a signature, which takes the arguments of either."""

    name: str
    strict: bool
    schema: Schema = field(repr=False)
    """The JSON Schema as it was given."""
    tidy_schema: Schema = field(repr=False)
    shape: Shape = field(repr=False)
    dangling: frozenset[str] = field(repr=False)
    """Its references that lead nowhere."""
    _unclaimed: dict[tuple[Shape, ...], tuple[str, ...]] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def forms(self) -> tuple[Object, ...]:
        """The objects that the arguments may be. A schema that nothing fits is read as allowing anything."""
        options = possible(self.shape.options) or self.shape.options or ANY.options
        return tuple(option for option in options if isinstance(option, Object))

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(key for form in self.forms for key in form.properties)

    @cached_property
    def mentions_bracket(self) -> bool:
        """Whether a key may hold `<`. Unlike `keys`, this reads no form."""
        return "<" in repr(self.tidy_schema)

    @cached_property
    def has_grammar(self) -> bool:
        """Whether it stands for a custom tool that brings a grammar for its text. This too reads no form."""
        return any(GRAMMAR_KEYWORD in schema for schema in self.tidy_schema.get("properties", {}).values())

    def shapes_of(self, key: str, patterns: PatternSearch | None = None) -> list[Shape]:
        """The shapes that the key's value may have, in any of the tool's forms."""
        return shapes_in(self.forms, key, patterns)

    def absent_spellings(self, key: str) -> tuple[str, ...]:
        """The values that mean "not given" for this key: some of the empty text, `None` and `null`."""
        if key not in self._omittable:
            return ()
        shapes = tuple(self.shapes_of(key))
        if shapes not in self._unclaimed:
            self._unclaimed[shapes] = _unclaimed_spellings(shapes)
        return self._unclaimed[shapes]

    def means_absent(self, key: str, raw_text: str) -> bool:
        """Whether the key is to be left out, as an optional integer given as `None` is."""
        spelling = raw_text.strip()
        return spelling in _ABSENT_SPELLINGS and spelling in self.absent_spellings(key)

    @cached_property
    def _omittable(self) -> frozenset[str]:
        return _omittable_keys(self.tidy_schema, self.forms)


def shapes_in(forms: Iterable[Object], key: str, patterns: PatternSearch | None = None) -> list[Shape]:
    """The shapes that a key's value may have in these objects. Without `patterns`, every pattern may match."""
    shapes = []
    for form in forms:
        if key in form.properties:
            shapes.append(form.properties[key])
            continue
        matched = False
        for pattern, shape in form.patterns:
            matches = patterns.search(pattern, key) if patterns else None
            matched |= matches is True
            if matches is not False:
                shapes.append(shape)
        if form.additional and not matched:
            shapes.append(form.additional)
    return shapes


def _unclaimed_spellings(shapes: Sequence[Shape]) -> tuple[str, ...]:
    """The spellings that are no value of a key with these shapes. `None` is a value where an enum has `none`."""
    options = options_of(shapes)
    if not options:
        return ()
    claimed: set[str] = set()
    for option in options:
        match option:
            case String():
                return ()
            case Constant(None):
                claimed.update(word.lower() for word in _NULL_WORDS)
            case Constant(str() as member):
                claimed.add(member.strip().lower())
    return tuple(spelling for spelling in _ABSENT_SPELLINGS if spelling.lower() not in claimed)


def _omittable_keys(schema: Schema, forms: Sequence[Object]) -> frozenset[str]:
    """The declared keys that no keyword needs, whatever else the call gives."""
    always_given = frozenset.intersection(*(form.required for form in forms))
    keys = {key for form in forms for key in form.properties}
    keys.difference_update(*(form.required for form in forms))
    for part in applying(schema):
        if part.get("minProperties", 0) > len(always_given):
            return frozenset()
        keys.difference_update(part.get("required", ()), *part.get("dependentRequired", {}).values())
    return frozenset(keys)
