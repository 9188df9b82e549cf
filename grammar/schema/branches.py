"""Multiply a schema's references and combinators out into branches: lists of schemas that all apply."""

from collections.abc import Iterable, Sequence
from itertools import combinations

from hermes_xml.grammar import limits
from hermes_xml.grammar.schema.json_types import NEVER, Schema
from hermes_xml.grammar.schema.normalise import referent
from hermes_xml.grammar.schema.shapes import Note

Branch = dict[int, Schema]
"""Schemas by their id, so that one reached twice counts once."""


TOO_MANY = "its combinations are too many"

# Stands in for a combinator that was given up, whose branches may have declared any key.
_ANY_KEYS: Schema = {"unevaluatedProperties": {}}


class Brancher:
    """Expands the schemas of one tool, each once, and gives a combinator up when `budget` is spent."""

    def __init__(self, definitions: dict[str, Schema], budget: int) -> None:
        self._definitions = definitions
        self._budget = budget
        self._known: dict[int, tuple[list[Branch], list[Note]]] = {}
        self._open: set[int] = set()
        self._made: list[Schema] = []  # kept alive, since branches go by id

    def target(self, schema: Schema) -> Schema:
        return referent(schema["$ref"], self._definitions)

    def all_of(self, schemas: Sequence[Schema], notes: list[Note]) -> list[Branch]:
        branches: list[Branch] = [{}]
        for schema in schemas:
            branches = self._product(branches, self._expand(schema, notes), "allOf", notes)
        return branches

    def _product(self, left: list[Branch], right: list[Branch], keyword: str, notes: list[Note]) -> list[Branch]:
        self._budget -= len(right) * sum(map(len, left)) // 16 + len(left) * sum(map(len, right))
        multiplies_too_far = len(left) * len(right) > max(limits.MAX_BRANCHES, len(left), len(right))
        if self._budget < 0 or multiplies_too_far:
            notes.append(Note(keyword, TOO_MANY))
            right = [{id(_ANY_KEYS): _ANY_KEYS}]
        return [one | other for one in left for other in right]

    def _expand(self, schema: Schema, notes: list[Note]) -> list[Branch]:
        if schema.get("not") == {}:
            return []
        if id(schema) in self._open or len(self._open) > limits.MAX_NESTING:
            notes.append(Note("$ref", "it leads back to itself, or through too many others"))
            return [{id(_ANY_KEYS): _ANY_KEYS}]
        if id(schema) not in self._known:
            self._open.add(id(schema))
            own_notes: list[Note] = []
            self._known[id(schema)] = self._combine(schema, own_notes), list(dict.fromkeys(own_notes))
            self._open.remove(id(schema))
        branches, own_notes = self._known[id(schema)]
        notes.extend(own_notes)
        return branches

    def _combine(self, schema: Schema, notes: list[Note]) -> list[Branch]:
        branches: list[Branch] = [{id(schema): schema}]
        if "$ref" in schema:
            branches = self._product(branches, self._expand(self.target(schema), notes), "$ref", notes)
        if "allOf" in schema:
            branches = self._product(branches, self.all_of(schema["allOf"], notes), "allOf", notes)
        for keyword, choose in (("anyOf", self._any_of), ("oneOf", self._one_of)):
            if keyword in schema:
                choices = {frozenset(branch): branch for branch in choose(schema[keyword], notes)}
                branches = self._product(branches, list(choices.values()), keyword, notes)
        return branches

    def _any_of(self, schemas: list[Schema], notes: list[Note]) -> list[Branch]:
        branches = [branch for schema in schemas for branch in self._expand(schema, notes)]
        # An object that fits several branches may hold the keys of them all.
        objects = [branch for branch in branches if any(part.get("properties") for part in branch.values())]
        if len(objects) <= limits.MAX_MIXED:
            for size in range(2, len(objects) + 1):
                branches += map(_joined, combinations(objects, size))
        elif len(objects) <= limits.MAX_BRANCHES:
            branches.append(_joined(objects))
        return branches

    def _one_of(self, schemas: list[Schema], notes: list[Note]) -> list[Branch]:
        if all(schema.keys() == {"required"} for schema in schemas) and len(schemas) <= limits.MAX_BRANCHES:
            return self._exactly_one_key(schemas, notes)
        choices = [self._expand(schema, notes) for schema in schemas]
        if not _all_disjoint(choices):
            notes.append(Note("oneOf", "a value that fits several branches is allowed"))
        return [branch for choice in choices for branch in choice]

    def _exactly_one_key(self, schemas: list[Schema], notes: list[Note]) -> list[Branch]:
        """`oneOf: [{required: [a]}, {required: [b]}]`: each branch rules the others out."""
        branches = []
        for chosen in schemas:
            negations = [{"not": schema} for schema in schemas if schema is not chosen]
            self._made += negations
            branches += self.all_of([chosen, *negations], notes)
        return branches


def _joined(branches: Iterable[Branch]) -> Branch:
    return {key: schema for branch in branches for key, schema in branch.items()}


def _all_disjoint(choices: list[list[Branch]]) -> bool:
    if sum(map(len, choices)) > 2 * limits.MAX_BRANCHES:
        return False
    pairs = ((one, other) for left, right in combinations(choices, 2) for one in left for other in right)
    return all(_disjoint(_flattened(one), _flattened(other)) for one, other in pairs)


def _flattened(branch: Branch) -> Schema:
    return {keyword: value for schema in branch.values() for keyword, value in schema.items()}


def _disjoint(one: Schema, other: Schema) -> bool:
    """Whether it is plain that what the mask writes for either schema cannot fit the other."""
    if _differ_by_value(one, other):
        return True
    if one.get("type") != ["object"] or other.get("type") != ["object"]:
        return False
    return _differ_by_tag(one, other) or (_needs_foreign_key(one, other) and _needs_foreign_key(other, one))


def _differ_by_value(one: Schema, other: Schema) -> bool:
    """`{enum: [cat]}` and `{enum: [dog]}`, or `{type: string}` and `{type: number}`."""
    if "enum" in one and "enum" in other:
        if len(one["enum"]) * len(other["enum"]) >= limits.MAX_COMPARED_MEMBERS:
            return False
        return not any(member in other["enum"] for member in one["enum"])
    if "type" not in one or "type" not in other:
        return False
    return _broad_types(one).isdisjoint(_broad_types(other))


def _broad_types(schema: Schema) -> set[str]:
    return {"number" if name == "integer" else name for name in schema["type"]}


def _differ_by_tag(one: Schema, other: Schema) -> bool:
    """Both objects require `kind`, which is `cat` in one and `dog` in the other."""
    keys, other_keys = one.get("properties", {}), other.get("properties", {})
    both_require = set(one.get("required", ())).intersection(other.get("required", ()))
    return any(_differ_by_value(keys.get(key, {}), other_keys.get(key, {})) for key in both_require)


def _needs_foreign_key(one: Schema, other: Schema) -> bool:
    """One object requires `path`, and the other takes only `url`."""
    if not other.get("properties") or other.get("additionalProperties", NEVER) != NEVER:
        return False
    return any(key not in other["properties"] for key in one.get("required", ()))
