"""The public surface as facts, and what counts as a loss.

A fact is a name and a JSON value. New facts may appear and a list may grow. Any other value must stay as it is, and
a list of what is required may only shrink.
"""

import json
from pathlib import Path

RELEASED = Path(__file__).parent / "released"


def released(area):
    return json.loads((RELEASED / f"{area}.json").read_text())


def save(area, facts):
    lines = [f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in sorted(facts.items())]
    (RELEASED / f"{area}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def losses(before, now):
    return [
        f"{name}: was {value!r}, " + (f"is {now[name]!r}" if name in now else "is gone")
        for name, value in before.items()
        if name not in now or not _is_kept(name, value, now[name])
    ]


def _is_kept(name, before, now):
    if not (isinstance(before, list) and isinstance(now, list)):
        return before == now
    if name.endswith(" requires"):
        return set(now) <= set(before)
    return set(before) <= set(now)


def key_facts(label, value):
    """The path of each key in a JSON value, as in `calls[].name`, with the types found there."""
    facts = {}
    for path, kind in _paths(value, ""):
        facts[f"{label}: {path}"] = sorted({*facts.get(f"{label}: {path}", []), kind} - {"null"})
    return facts


def _paths(value, path):
    if path:
        yield path.removeprefix("."), _KINDS[type(value)]
    if isinstance(value, list):
        for item in value:
            yield from _paths(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _paths(item, f"{path}.{key}")


_KINDS = {
    dict: "object",
    list: "array",
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
    type(None): "null",
}
