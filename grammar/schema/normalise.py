"""Rewrite a tool's schema, however old or sloppy, as plain JSON Schema 2020-12.

The result holds only keywords that constrain, each with a value of the right type, and every `$ref` is
`#/$defs/N`. What cannot be read is dropped, so a tidy schema never allows less than the author meant.
"""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from hermes_xml.grammar import limits
from hermes_xml.grammar.schema.json_types import NEVER, TYPES, Schema, covered, type_of
from hermes_xml.grammar.schema.keywords import COMBINATORS, KEYWORDS, Holds

_DYNAMIC_REFERENCES = frozenset({"$dynamicRef", "$recursiveRef"})
_RESPELLED = frozenset({"items", "exclusiveMinimum", "exclusiveMaximum", "dependencies", "const"})
_MEANINGFUL = frozenset({*KEYWORDS, *_DYNAMIC_REFERENCES, *_RESPELLED, "$ref", "nullable"})
_MAX_INDEX_DIGITS = 8

# Most schemas are one of these. As they are shared, each is read once for a tool.
_ONLY_TYPE = {name: {"type": [name]} for name in TYPES}


class TooDeep(Exception):
    """A schema nests more levels than the limit."""


def tidy(documents: list[Schema]) -> tuple[Schema, set[str]]:
    """One schema that takes what any of `documents` takes, and the references that led nowhere."""
    definitions: dict[str, Schema] = {}
    dangling: set[str] = set()
    roots = [_Document(document, definitions, dangling).tidy() for document in documents]
    root = roots[0] if len(roots) == 1 else {"anyOf": roots}
    return root | {"$defs": definitions}, dangling


def referent(reference: str, definitions: dict[str, Schema]) -> Schema:
    """What a tidy schema's `$ref` points to."""
    return definitions[reference.rpartition("/")[2]]


def applying(root: Schema) -> Iterator[Schema]:
    """The parts of a tidy schema that the whole value may have to fit. Those under `not` and `if` demand nothing."""
    seen: set[int] = set()
    waiting = [root]
    while waiting:
        schema = waiting.pop()
        if id(schema) in seen:
            continue
        seen.add(id(schema))
        yield schema
        if "$ref" in schema:
            waiting.append(referent(schema["$ref"], root["$defs"]))
        for keyword in COMBINATORS:
            waiting += schema.get(keyword, ())
        waiting += (schema[keyword] for keyword in ("then", "else") if keyword in schema)
        waiting += schema.get("dependentSchemas", {}).values()


class _Document:
    """One schema as a client wrote it. What its references point to is added to `definitions`, under numbers."""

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
        if depth > 2 * limits.MAX_DEPTH:
            raise TooDeep
        if raw.keys() & _MEANINGFUL == {"type"} and raw["type"] in TYPES:
            return _ONLY_TYPE[raw["type"]]
        schema: Schema = {}
        for keyword, value in _modernise(raw).items():
            if keyword in KEYWORDS:
                if (plain := self._value(keyword, value, depth)) is not None:
                    schema[keyword] = plain
            elif keyword == "$ref" and isinstance(value, str):
                schema |= self._reference(value)
            elif keyword in _DYNAMIC_REFERENCES:
                self._dangling.add(str(value))
        _drop_contradicting_values(schema)
        if schema and raw.get("nullable") is True:
            return {"anyOf": [schema, {"type": ["null"]}]}
        return schema

    def _value(self, keyword: str, value: Any, depth: int) -> Any:
        """A keyword's value in plain form; None if it is unusable."""
        read = KEYWORDS[keyword].read
        if not isinstance(read, Holds):
            return read(value)
        # A combinator is half a level: Pydantic wraps each optional object in one.
        deeper = depth + (1 if keyword in COMBINATORS else 2)
        match read, value:
            case Holds.SCHEMA, dict() | bool() | str():
                return self._schema(value, deeper)
            case Holds.LIST, [_, *_]:
                return [self._schema(item, deeper) for item in value]
            case Holds.MAP, dict():
                return {key: self._schema(item, deeper) for key, item in value.items()}
        return None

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
            target = _child(target, step)
        if target is None and not address:
            # A model's schema pasted into a property keeps its own definitions, and its references miss them.
            return self._anchor("/".join(steps))
        return target

    def _anchor(self, name: str) -> Any:
        if self._anchors is None:
            self._anchors = _find_anchors(self._root)
        return self._anchors.get(name)


def _child(node: Any, step: str) -> Any:
    """Follow one step of a JSON pointer."""
    if isinstance(node, dict):
        return node.get(step)
    is_index = step.isdecimal() and len(step) <= _MAX_INDEX_DIGITS
    if isinstance(node, list) and is_index and int(step) < len(node):
        return node[int(step)]
    return None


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
    if _RESPELLED.isdisjoint(raw):
        return raw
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


def _drop_contradicting_values(schema: Schema) -> None:
    if "enum" in schema and "type" in schema:
        types = covered(schema["type"])
        schema["enum"] = [value for value in schema["enum"] if type_of(value) in types]
        if not schema["enum"]:
            del schema["enum"]
    if "enum" in schema:
        schema.pop("format", None)  # a value that the author lists is meant, whatever its form
