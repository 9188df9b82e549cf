"""What a Python program can import and call."""

import dataclasses
import importlib
import inspect

# What the manual tells a program to call or to make. Of any other class it shows only the fields.
CALLED = {
    "hermes_xml.grammar": "Override Turn parse_strict read_tools reasoning_after render_call specialise",
    "hermes_xml.logits": "ToolCallLogitsProcessor build_mask",
    "hermes_xml.parsing": "Parser parse",
    "hermes_xml.server.offline": "chat",
}


def python_api():
    facts = {}
    for module in map(importlib.import_module, CALLED):
        called = CALLED[module.__name__].split()
        for name in {*getattr(module, "__all__", ()), *called}:
            facts |= describe(f"{module.__name__}.{name}", getattr(module, name), name in called)
    return facts


def cause_codes():
    from hermes_xml.parsing import CAUSES

    return {code: "repaired" if cause.repaired else "failed" for code, cause in CAUSES.items()}


def describe(name, value, is_called=True):
    facts = _signature_facts(name, value) if is_called else {name: "exists"}
    if not inspect.isclass(value):
        return facts
    own = [base for base in value.__mro__ if base.__module__ == value.__module__]
    members = {key for base in own for key in (*vars(base), *inspect.get_annotations(base)) if key[0] != "_"}
    for key in members:
        member = getattr(value, key, None)
        facts |= describe(f"{name}.{key}", member) if inspect.isfunction(member) else {f"{name}.{key}": "exists"}
    return facts


def _signature_facts(name, function):
    parameters = inspect.signature(function).parameters.values()
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    facts = {f"{name} requires": [each.name for each in named if each.default is each.empty]}
    for position, parameter in enumerate(named):
        if parameter.kind is not parameter.KEYWORD_ONLY:
            facts[f"{name}({parameter.name}) position"] = position
        if parameter.default is not parameter.empty:
            facts[f"{name}({parameter.name}) default"] = _spelled(parameter.default)
    return facts


def _spelled(default):
    """`Turn()` stays `Turn()` when the class gains a field."""
    if dataclasses.is_dataclass(default) and default == type(default)():
        return f"{type(default).__name__}()"
    return repr(default)
