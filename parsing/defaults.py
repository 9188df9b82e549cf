"""Give a strict tool the keys that the model left out. Libraries make every key required, even one with a default."""

import json
from collections.abc import Iterator
from typing import Any

from hermes_xml.grammar.schema.json_types import Schema
from hermes_xml.parsing.loose_json import escape_text, items, members, without_surrogates

# Each level reads its part of the text again, and a definition may refer to itself.
_MAX_DEPTH = 8


def with_defaults(value: str, schema: Any, root: Schema, depth: int = 0) -> str:
    """`value` is JSON as `LooseJson` writes it, and `schema` a part of `root`, as the client wrote it."""
    if depth >= _MAX_DEPTH or not value.startswith(("[", "{")):
        return value
    is_array = value.startswith("[")
    # Of several branches, nothing says whose defaults apply.
    match [branch for branch in _branches(schema, root) if ("items" if is_array else "properties") in branch]:
        case [array] if is_array:
            return f"[{', '.join(with_defaults(item, array['items'], root, depth + 1) for item in items(value))}]"
        case [{"properties": dict()} as form]:
            return _object(value, form, root, depth)
    return value


def default_of(schema: Any, root: Schema) -> str | None:
    """The JSON that stands for a key which is left out: its `default`, or else null if it takes that."""
    branches = list(_branches(schema, root))
    for branch in branches:
        if "default" in branch:
            return without_surrogates(json.dumps(branch["default"], ensure_ascii=False))
    return "null" if any(map(_takes_null, branches)) else None


def _object(value: str, form: Schema, root: Schema, depth: int) -> str:
    properties, required, written = form["properties"], form.get("required"), dict(members(value))
    filled = {key: with_defaults(item, properties.get(key), root, depth + 1) for key, item in written.items()}
    for key, schema in properties.items():
        if key not in filled and isinstance(required, list) and key in required:
            filled |= {key: default} if (default := default_of(schema, root)) else {}
    if filled == written:  # its keys keep their escapes
        return value
    return "{" + ", ".join(f'"{escape_text(key)}": {item}' for key, item in filled.items()) + "}"


def _takes_null(schema: Schema) -> bool:
    kind, choices = schema.get("type"), schema.get("enum", [schema.get("const", False)])
    is_null_type = kind == "null" or (isinstance(kind, list) and "null" in kind) or schema.get("nullable") is True
    return is_null_type or (isinstance(choices, list) and None in choices)


def _branches(schema: Any, root: Schema) -> Iterator[Schema]:
    """The schema, what it refers to in `root`, and the choices of its combinators."""
    waiting, seen = [schema], set()
    while waiting:
        branch = waiting.pop(0)
        if not isinstance(branch, dict) or id(branch) in seen:
            continue
        seen.add(id(branch))
        yield branch
        waiting.append(_referent(branch.get("$ref"), root))
        for keyword in ("anyOf", "oneOf", "allOf"):
            waiting += choices if isinstance(choices := branch.get(keyword), list) else []


def _referent(reference: object, root: Schema) -> Any:
    if not (isinstance(reference, str) and reference.startswith("#")):
        return None
    target: Any = root
    for name in reference.split("/")[1:]:
        target = target.get(name) if isinstance(target, dict) else None
    return target
