"""A long text of each kind, to find the rules whose steps grow with what came before."""

import json
from typing import Any, NamedTuple

from hermes_xml.cli.json_types import Json
from hermes_xml.grammar import render_call
from hermes_xml.grammar.format.tags import CALL_END, CALL_START, NAME_END, PARAMETER, THINK, VALUE_END
from hermes_xml.grammar.schema.keywords import GRAMMAR_KEYWORD

_TIMES = 150
_TEXT: Json = {"type": "string"}
_INTEGER: Json = {"type": "integer"}
_POINT: Json = {"type": "object", "properties": {"x": _INTEGER, "label": _TEXT}, "required": ["x"]}
_PATCH = {"syntax": "lark", "definition": 'start: ("+" /.*/ "\\n")+ "end"'}

_CODE = 'if a < b | c:\n\tprint("é\\n")\n' * _TIMES
_MARKUP = f"Write `{PARAMETER.opener('a')}` or <b>x</b>.\n" * _TIMES
_POINTS = [{"label": "a", "x": number} for number in range(_TIMES)]
_COUNTS = {f"key{number}": number for number in range(_TIMES)}


class _Kind(NamedTuple):
    schema: Json
    value: Any


def _list_of(schema: Json) -> Json:
    return {"type": "array", "items": schema}


_KINDS = {
    "code": _Kind(_TEXT, _CODE),
    "markup": _Kind(_TEXT, _MARKUP),
    "not_empty": _Kind(_TEXT | {"minLength": 1}, _CODE.replace("<", "-")),
    "counted": _Kind(_TEXT | {"minLength": 2, "maxLength": 4096}, "one more line\n" * _TIMES),
    "pattern": _Kind(_TEXT | {"pattern": "^([a-z]+-[0-9]+,)*$"}, "tide-12," * _TIMES),
    "patch": _Kind(_TEXT | {GRAMMAR_KEYWORD: _PATCH}, "+a = b\n+\n" * _TIMES + "end"),
    "number": _Kind({"type": "number", "minimum": 0, "maximum": 9}, "1." + "41" * _TIMES),
    "code_in_json": _Kind(_list_of(_TEXT), [_CODE]),
    "escapes_in_json": _Kind(_list_of(_TEXT), json.dumps(["é潮 " * _TIMES])),
    "counted_in_json": _Kind(_list_of(_TEXT | {"maxLength": 4096}), ["one more word " * _TIMES]),
    "pattern_in_json": _Kind(_list_of(_TEXT | {"pattern": "^([a-z]+\n)*$"}), ["tide\n" * _TIMES]),
    "integers": _Kind(_list_of(_INTEGER), list(range(_TIMES))),
    "objects": _Kind(_list_of(_POINT), _POINTS),
    "indented": _Kind(_list_of(_POINT), json.dumps(_POINTS, indent=2)),
    "free_json": _Kind({"type": "array"}, _POINTS),
    "map": _Kind({"type": "object", "additionalProperties": _INTEGER}, _COUNTS),
    "other_keys": _Kind(_POINT | {"additionalProperties": _INTEGER}, {"x": 1} | _COUNTS),
}

TOOLS: list[Json] = [
    *({"name": name, "parameters": {"properties": {"v": kind.schema}}} for name, kind in _KINDS.items()),
    {"name": "many_keys", "parameters": _POINT | {"additionalProperties": _INTEGER}},
]


def long_turns() -> dict[str, str]:
    """By kind, a turn that is valid for TOOLS."""
    turns = {name: render_call(name, {"v": kind.value}) for name, kind in _KINDS.items()}
    short_call = render_call("code", {"v": "a"})
    parameters = "".join(f"{PARAMETER.opener(key)}\n1{VALUE_END}" for key in [*_COUNTS, "x"])
    return turns | {
        "many_keys": f"{CALL_START}many_keys{NAME_END}{parameters}{CALL_END}",
        "many_calls": f"{short_call}\n" * 60,
        "prose": "Use `<function=a>` or\n```\nb\n```\n" * _TIMES,
        "prose_after_call": f"{short_call}\n" + "Use `<function=a>` or\n```\nb\n```\n" * _TIMES,
        "examples": f"```\n{short_call}\n```\n" * 60,
        "reasoning": f"{THINK.open}\n" + "Perhaps `<function=a>` will do.\n" * _TIMES,
    }
