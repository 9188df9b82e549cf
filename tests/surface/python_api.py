"""What a Python program can import and call."""

import dataclasses
import importlib
import inspect
from typing import Literal, get_args, get_origin

MODULES = (
    "hermes_xml.cli.main",
    "hermes_xml.grammar",
    "hermes_xml.logits",
    "hermes_xml.parsing",
    "hermes_xml.server",
    "hermes_xml.server.cpu",
    "benchmarks.real_runner",
    "benchmarks.scripted",
)


def python_api():
    facts = {}
    for module in map(importlib.import_module, MODULES):
        facts[f"{module.__name__}.__all__"] = sorted(module.__all__)
        for name in module.__all__:
            facts |= describe(f"{module.__name__}.{name}", getattr(module, name))
    return facts


def cause_codes():
    from hermes_xml.parsing import CAUSES

    return {code: "repaired" if cause.repaired else "failed" for code, cause in CAUSES.items()}


def describe(name, value):
    if get_origin(value) is Literal:
        return {name: list(get_args(value))}
    if get_args(value):
        return {name: [member.__name__ for member in get_args(value)]}
    if inspect.isclass(value):
        return _class_facts(name, value)
    if callable(value):
        return _signature_facts(name, value)
    return {name: list(value) if isinstance(value, tuple | dict) else value}


def _class_facts(name, cls):
    own = [base for base in cls.__mro__ if base.__module__ == cls.__module__]
    members = {key for base in own for key in (*vars(base), *inspect.get_annotations(base)) if _is_public(key)}
    facts = {
        f"{name} is a": [base.__name__ for base in cls.__mro__[1:] if base.__module__ in ("builtins", cls.__module__)],
        f"{name} has": sorted(members),
    }
    if any("__init__" in vars(base) or "__new__" in vars(base) for base in own):
        facts |= _signature_facts(name, cls)
    for key in members:
        if inspect.isfunction(getattr(cls, key, None)):
            facts |= _signature_facts(f"{name}.{key}", getattr(cls, key))
    return facts


def _is_public(name):
    return name == "__call__" or not name.startswith("_")


def _signature_facts(name, function):
    parameters = inspect.signature(function).parameters.values()
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    facts = {
        f"{name} takes": [str(each.replace(annotation=each.empty, default=each.empty)) for each in parameters],
        f"{name} requires": [each.name for each in named if each.default is each.empty],
    }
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
