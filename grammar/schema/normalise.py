"""Rewrite a tool's schema, however old or sloppy, as plain JSON Schema 2020-12.

The result holds only keywords that constrain, each with a value of the right type, and every `$ref` is
`#/$defs/N`. What cannot be read is dropped, so a tidy schema never allows less than the author meant.
"""

import math
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

MAX_DEPTH = 64
NEVER: Schema = {"not": {}}

TYPES = ("null", "boolean", "integer", "number", "string", "array", "object")
_TYPE_ALIASES = {name: name for name in TYPES} | {
    alias: name
    for name, aliases in {
        "null": "none nonetype nil",
        "boolean": "bool",
        "integer": "int long short int32 int64 uint bigint",
        "number": "float double decimal float32 float64 num",
        "string": "str text char",
        "array": "list tuple set arraylist",
        "object": "dict map hashmap",
    }.items()
    for alias in aliases.split()
}
_COUNTS = frozenset(f"{end}{what}" for end in ("min", "max") for what in ("Length", "Items", "Properties", "Contains"))
_BOUNDS = frozenset({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"})
_ONE_SCHEMA = frozenset(
    {"additionalProperties", "unevaluatedProperties", "unevaluatedItems", "propertyNames", "contains"}
    | {"items", "not", "if", "then", "else"}
)
_SCHEMA_LISTS = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
_SCHEMA_MAPS = frozenset({"properties", "patternProperties", "dependentSchemas"})


class TooDeep(Exception):
    """A schema nests more than MAX_DEPTH levels."""


def type_of(value: Any) -> str:
    """A JSON value's narrowest type."""
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int | float):
        return "integer" if isinstance(value, int) or value.is_integer() else "number"
    if isinstance(value, str):
        return "string"
    return "null" if value is None else "array" if isinstance(value, list) else "object"


def tidy(documents: list[Schema]) -> tuple[Schema, set[str]]:
    """One schema that takes what any of `documents` takes, and the references that led nowhere."""
    definitions: dict[str, Schema] = {}
    dangling: set[str] = set()
    roots = [_Document(document, definitions, dangling).tidy() for document in documents]
    return (roots[0] if len(roots) == 1 else {"anyOf": roots}) | {"$defs": definitions}, dangling


def referent(reference: str, definitions: dict[str, Schema]) -> Schema:
    """What a tidy schema's `$ref` points to."""
    return definitions[reference.rpartition("/")[2]]


class _Document:
    def __init__(self, root: Schema, definitions: dict[str, Schema], dangling: set[str]) -> None:
        self._root = root
        self._definitions = definitions
        self._dangling = dangling
        self._names: dict[int, str] = {}
        self._waiting: list[tuple[str, Any]] = []
        self._anchors: dict[str, Any] | None = None

    def tidy(self) -> Schema:
        schema = self._schema(self._root, 0)
        while self._waiting:
            name, target = self._waiting.pop()
            self._definitions[name] = self._schema(target, 0)
        return schema

    def _schema(self, raw: Any, depth: int) -> Schema:
        if raw is False:
            return NEVER
        if isinstance(raw, str):  # {"city": "string"}
            raw = {"type": raw}
        if not isinstance(raw, dict):
            return {}
        if depth > 2 * MAX_DEPTH:
            raise TooDeep
        schema: Schema = {}
        for keyword, value in _modernise(raw).items():
            # A combinator is half a level: Pydantic wraps each optional object in one.
            deeper = depth + (1 if keyword.endswith("Of") else 2)
            if keyword in _ONE_SCHEMA and isinstance(value, dict | bool | str):
                schema[keyword] = self._schema(value, deeper)
            elif keyword in _SCHEMA_LISTS and isinstance(value, list) and value:
                schema[keyword] = [self._schema(item, deeper) for item in value]
            elif keyword in _SCHEMA_MAPS and isinstance(value, dict):
                schema[keyword] = {key: self._schema(item, deeper) for key, item in value.items()}
            elif keyword in ("$dynamicRef", "$recursiveRef"):
                self._dangling.add(str(value))
            elif keyword == "$ref" and isinstance(value, str):
                schema |= self._reference(value)
            elif (plain := _plain_value(keyword, value)) is not None:
                schema[keyword] = plain
        _drop_contradicting_values(schema)
        return {"anyOf": [schema, {"type": ["null"]}]} if raw.get("nullable") is True and schema else schema

    def _reference(self, reference: str) -> Schema:
        target = self._resolve(reference)
        if not isinstance(target, dict | bool):
            self._dangling.add(reference)
            return {}
        if id(target) not in self._names:
            name = self._names[id(target)] = str(len(self._definitions))
            self._definitions[name] = {}
            self._waiting.append((name, target))
        return {"$ref": f"#/$defs/{self._names[id(target)]}"}

    def _resolve(self, reference: str) -> Any:
        """Look only inside this document: a remote reference is never fetched."""
        address, _, fragment = reference.partition("#")
        target = self._anchor(address) if address else self._root
        if not fragment.startswith("/"):
            return self._anchor("#" + fragment) if fragment else target
        steps = [step.replace("~1", "/").replace("~0", "~") for step in unquote(fragment).split("/")[1:]]
        for step in steps:
            if isinstance(target, list) and step.isdecimal() and len(step) < 9 and int(step) < len(target):
                target = target[int(step)]
            else:
                target = target.get(step) if isinstance(target, dict) else None
        # A model's schema pasted into a property keeps its own definitions, and its references miss them.
        return self._anchor("/".join(steps)) if target is None and not address else target

    def _anchor(self, name: str) -> Any:
        if self._anchors is None:
            self._anchors = _find_anchors(self._root)
        return self._anchors.get(name)


def _find_anchors(root: Schema) -> dict[str, Any]:
    anchors: dict[str, Any] = {}
    waiting: list[Any] = [root]
    while waiting:
        node = waiting.pop()
        if isinstance(node, list):
            waiting.extend(node)
        elif isinstance(node, dict):
            waiting.extend(node.values())
            for keyword, prefix in (("$id", ""), ("$anchor", "#")):
                if isinstance(node.get(keyword), str):
                    anchors.setdefault(prefix + node[keyword], node)
            for keyword in ("$defs", "definitions"):
                if isinstance(node.get(keyword), dict):
                    for name, definition in node[keyword].items():
                        anchors.setdefault(f"{keyword}/{name}", definition)
    return anchors


def _modernise(raw: Schema) -> Schema:
    """Spell the keywords of older drafts as 2020-12 does."""
    schema = dict(raw)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema["items"]
        schema["items"] = schema.get("additionalItems")
    for inclusive, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if schema.get(exclusive) is True:
            schema[exclusive] = schema.pop(inclusive, None)
    if isinstance(dependencies := schema.get("dependencies"), dict):
        schema.setdefault("dependentRequired", dependencies)
        schema.setdefault("dependentSchemas", {k: v for k, v in dependencies.items() if not isinstance(v, list)})
    if "const" in schema:
        schema["enum"] = [schema["const"]]
    return schema


def _plain_value(keyword: str, value: Any) -> Any:
    """The value of a keyword that holds no schema; None if it is unknown or unusable."""
    if keyword == "type":
        names = [_TYPE_ALIASES.get(str(name).lower()) for name in (value if isinstance(value, list) else [value])]
        return None if value is None or not names or None in names else list(dict.fromkeys(names))
    if keyword in _COUNTS:
        return int(value) if type_of(value) == "integer" and value >= 0 else None
    if keyword in _BOUNDS:
        usable = type_of(value) == "integer" or (isinstance(value, float) and math.isfinite(value))
        return value if usable and (keyword != "multipleOf" or value > 0) else None
    if keyword == "required":
        return _names(value) or None
    if keyword == "dependentRequired" and isinstance(value, dict):
        return {key: keys for key, item in value.items() if (keys := _names(item))} or None
    wanted = {"enum": list, "pattern": str, "uniqueItems": bool}.get(keyword)
    return value if wanted and isinstance(value, wanted) and value else None


def _names(value: Any) -> list[str]:
    return list(dict.fromkeys(name for name in value if isinstance(name, str))) if isinstance(value, list) else []


def covered(types: list[str]) -> set[str]:
    """The types with `integer` added where `number` holds it."""
    return {*types, "integer"} if "number" in types else set(types)


def _drop_contradicting_values(schema: Schema) -> None:
    if "enum" in schema and "type" in schema:
        types = covered(schema["type"])
        schema["enum"] = [value for value in schema["enum"] if type_of(value) in types]
        if not schema["enum"]:
            del schema["enum"]
