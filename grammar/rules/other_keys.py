"""Rules for the keys that an object takes but does not declare, in a tag or in JSON."""

from contextlib import suppress

from hermes_xml.grammar.rules.pattern_automata import Unsupported
from hermes_xml.grammar.rules.patterns import Patterns
from hermes_xml.grammar.rules.rule_book import Rules
from hermes_xml.grammar.rules.schema_location import SchemaLocation
from hermes_xml.grammar.rules.undeclared_words import Alphabet, other_word
from hermes_xml.grammar.schema.shapes import Object, Shape


def other_keys(
    rules: Rules, patterns: Patterns, form: Object, alphabet: Alphabet, location: SchemaLocation
) -> list[tuple[str, Shape]]:
    """A rule for each kind of undeclared key and its end, with the shape of its value."""

    def any_undeclared() -> str:
        if alphabet.rest and not form.properties:
            return alphabet.rest
        return other_word(rules, form.properties, alphabet)

    kinds = []
    if form.additional and form.additional.options:
        key = any_undeclared()
        if location.enforces_bounds and form.key_pattern is not None and not form.properties:
            with suppress(Unsupported):
                key = patterns.matching((form.key_pattern,), alphabet.end)
        kinds.append((key, form.additional))
    if form.patterns and (kinds or len(form.patterns) > 1 or form.properties):
        location.report("patternProperties", "a key that fits several schemas may follow any of them")
    for pattern, shape in form.patterns:
        if not shape.options:
            continue
        try:
            kinds.append((patterns.matching((pattern,), alphabet.end), shape))
        except Unsupported as error:
            location.report("patternProperties", str(error))
            kinds.append((any_undeclared(), shape))
    return kinds
