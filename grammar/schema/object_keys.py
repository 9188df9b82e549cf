"""Which keys an object has, and whether it takes others, from the schemas that all apply to it."""

from typing import NamedTuple

from hermes_xml.grammar.schema.json_types import NEVER, Schema, values_of

_OPENING_KEYWORDS = frozenset({"additionalProperties", "patternProperties", "unevaluatedProperties"})


class Keys(NamedTuple):
    named: list[str]
    others: list[Schema] | None
    """The schemas for the value of any other key; None if there may be no other."""


def required_keys(parts: list[Schema]) -> frozenset[str]:
    return frozenset(key for keys in values_of("required", parts) for key in keys)


def clashes(parts: list[Schema]) -> tuple[frozenset[str], ...]:
    """`not: {required: [a, b]}` says that `a` and `b` may not both be given."""
    negations = values_of("not", parts)
    return tuple(frozenset(negated["required"]) for negated in negations if negated.keys() == {"required"})


def dependencies(parts: list[Schema]) -> tuple[tuple[str, frozenset[str]], ...]:
    tables = values_of("dependentRequired", parts)
    return tuple((key, frozenset(needed)) for table in tables for key, needed in table.items())


def read_keys(parts: list[Schema], conditional: list[Schema], min_keys: int, *, root: bool) -> Keys:
    """`conditional` are the schemas that apply to the same object under `if` or `dependentSchemas`."""
    declared = [key for properties in values_of("properties", parts) for key in properties]
    named = dict.fromkeys([*declared, *sorted(_mentioned(parts, conditional))])
    # Clients add an empty `properties` to free-form objects, but a tool that has one takes no arguments.
    declares_keys = bool(declared or (root and values_of("properties", parts)))
    others = _others(parts, conditional, open_by_default=not declares_keys or min_keys > len(named))
    if others is None:
        return Keys(list(named), None)
    named |= dict.fromkeys(sorted(key for clash in clashes(parts) for key in clash))
    listed = values_of("enum", values_of("propertyNames", parts))
    if listed and not _has_patterns(parts):
        # A record with typed keys, as Zod and Pydantic write it.
        named |= dict.fromkeys(key for key in listed[0] if isinstance(key, str))
        return Keys(list(named), None)
    return Keys(list(named), others)


def _mentioned(parts: list[Schema], conditional: list[Schema]) -> set[str]:
    """The keys that count as declared, since a keyword names them."""
    keys = set(required_keys(parts))
    for key, needed in dependencies(parts):
        keys |= {key, *needed}
    for table in values_of("dependentSchemas", parts):
        keys.update(table)
    for schema in conditional:
        keys.update(schema.get("properties", ()), schema.get("required", ()))
    return keys


def _others(parts: list[Schema], conditional: list[Schema], *, open_by_default: bool) -> list[Schema] | None:
    additional = values_of("additionalProperties", parts)
    unevaluated = values_of("unevaluatedProperties", parts)
    if NEVER in unevaluated and not additional:
        # It closes the object, unless an inner schema may evaluate more keys.
        opened_inside = any(schema != NEVER for schema in unevaluated)
        opened_conditionally = any(_OPENING_KEYWORDS & schema.keys() for schema in conditional)
        return [] if opened_inside or opened_conditionally else None
    others = additional or unevaluated[-1:]
    names = values_of("propertyNames", parts)
    if NEVER in others or NEVER in names:
        return None
    # JSON Schema allows undeclared keys by default, but from a model they are nearly always typos.
    asks_for_more = others or names or _has_patterns(parts)
    return others if asks_for_more or open_by_default else None


def _has_patterns(parts: list[Schema]) -> bool:
    return any(values_of("patternProperties", parts))
