"""Multiply a schema's references and combinators out into branches: lists of schemas that all apply."""

from collections.abc import Sequence
from itertools import combinations

from hermes_xml.grammar.schema.normalise import NEVER, Schema, referent
from hermes_xml.grammar.schema.shapes import Note

Branch = dict[int, Schema]
"""Schemas by their id, so that one reached twice counts once."""

MAX_BRANCHES = 64
MAX_NESTING = 100
_MAX_MIXED = 3

# Stands in for a combinator that was given up, whose branches may have declared any key.
_ANY_KEYS: Schema = {"unevaluatedProperties": {}}


class Brancher:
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
        if self._budget < 0 or len(left) * len(right) > max(MAX_BRANCHES, len(left), len(right)):
            notes.append(Note(keyword, "its combinations are too many"))
            right = [{id(_ANY_KEYS): _ANY_KEYS}]
        return [one | other for one in left for other in right]

    def _expand(self, schema: Schema, notes: list[Note]) -> list[Branch]:
        if schema == NEVER or schema.get("not") == {}:
            return []
        if id(schema) in self._open or len(self._open) > MAX_NESTING:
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
        if len(objects) <= _MAX_MIXED:
            for size in range(2, len(objects) + 1):
                branches += [{k: v for b in mix for k, v in b.items()} for mix in combinations(objects, size)]
        elif len(objects) <= MAX_BRANCHES:
            branches.append({k: v for b in objects for k, v in b.items()})
        return branches

    def _one_of(self, schemas: list[Schema], notes: list[Note]) -> list[Branch]:
        if all(schema.keys() == {"required"} for schema in schemas) and len(schemas) <= MAX_BRANCHES:
            # "Exactly one of these keys": each branch rules the others out.
            return [
                branch
                for chosen in schemas
                for branch in self.all_of([chosen, *(self._not(s) for s in schemas if s is not chosen)], notes)
            ]
        choices = [self._expand(schema, notes) for schema in schemas]
        if sum(map(len, choices)) > 2 * MAX_BRANCHES or not all(
            _disjoint(one, other) for left, right in combinations(choices, 2) for one in left for other in right
        ):
            notes.append(Note("oneOf", "a value that fits several branches is allowed"))
        return [branch for choice in choices for branch in choice]

    def _not(self, schema: Schema) -> Schema:
        self._made.append({"not": schema})
        return self._made[-1]


def _disjoint(one: Branch, other: Branch) -> bool:
    """Whether it is plain that what the mask writes for either branch cannot fit the other."""
    left, right = ({k: v for part in branch.values() for k, v in part.items()} for branch in (one, other))
    if _apart(left, right):
        return True
    if ["object"] not in (left.get("type"), right.get("type")) or left.get("type") != right.get("type"):
        return False
    keys, other_keys = left.get("properties", {}), right.get("properties", {})
    needed, other_needed = set(left.get("required", ())), set(right.get("required", ()))
    if any(_apart(keys.get(key, {}), other_keys.get(key, {})) for key in needed & other_needed):
        return True
    closed = all(side.get("additionalProperties", NEVER) == NEVER and side.get("properties") for side in (left, right))
    return closed and bool(needed - other_keys.keys()) and bool(other_needed - keys.keys())


def _apart(one: Schema, other: Schema) -> bool:
    if "enum" in one and "enum" in other:
        return len(one["enum"]) * len(other["enum"]) < 10_000 and not any(v in other["enum"] for v in one["enum"])
    types, other_types = ({t.replace("integer", "number") for t in side.get("type", ())} for side in (one, other))
    return bool(types and other_types) and types.isdisjoint(other_types)
