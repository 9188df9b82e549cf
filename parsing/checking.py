"""Check a finished call against its schema, within a budget, so that no schema or value can stall the server."""

import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from hermes_xml.grammar.schema.normalise import referent
from hermes_xml.grammar.schema.pattern_search import search
from hermes_xml.grammar.schema.shape_reader import canonical
from hermes_xml.grammar.schema.toolset import Signature

_STEPS = 30_000
_PATTERN_SECONDS = 0.1
_MAX_MISFITS = 8

Keyword = Callable[[Any, Any, Any, Any], Iterable[Any] | None]


class Misfit(NamedTuple):
    code: str
    key: str | None
    expected: str


@dataclass
class _Run:
    schema: dict[str, Any]
    steps: int = _STEPS
    pattern_seconds: float = _PATTERN_SECONDS
    complete: bool = True


class _OutOfSteps(Exception):
    pass


_run: ContextVar[_Run] = ContextVar("run")


def check(signature: Signature, arguments: dict[str, Any]) -> list[Misfit]:
    misfits: list[Misfit] = []
    if all(form.closed for form in signature.forms):
        declared = "one of: " + ", ".join(islice(sorted(signature.keys), 20)) if signature.keys else "no key"
        misfits += [Misfit("undeclared_key", key, declared) for key in arguments if key not in signature.keys]
    stray = {misfit.key for misfit in misfits}
    run = _Run(signature.tidy_schema)
    token = _run.set(run)
    try:
        errors = _validator()(run.schema).iter_errors({k: v for k, v in arguments.items() if k not in stray})
        for error in islice(errors, _MAX_MISFITS):
            misfits += _describe(error)
    except (_OutOfSteps, RecursionError, OverflowError):
        run.complete = False
    finally:
        _run.reset(token)
    unchecked = [Misfit("unchecked_call", None, "a call that can be checked in time")] * (not run.complete)
    return list(dict.fromkeys(misfits))[:_MAX_MISFITS] + unchecked


def _describe(error: Any) -> list[Misfit]:
    from jsonschema.exceptions import best_match

    error = best_match([error])
    path, keyword, value = list(error.absolute_path), error.validator, error.validator_value
    key = path[0] if path else None
    # Inner keys may be the model's text, so only the depth is told.
    where = f" ({len(path) - 1} deep in the value)" if len(path) > 1 else ""
    if keyword == "required":
        missing = (name for name in value if name not in error.instance)
        return [Misfit("missing_key", name if key is None else key, f"the key {name!r}{where}") for name in missing]
    if keyword == "type":
        return [Misfit("wrong_type", key, " or ".join(value) + where)]
    if keyword == "anyOf" and all(inner.validator == "type" for inner in error.context) and error.context:
        return [Misfit("wrong_type", key, " or ".join(t for e in error.context for t in e.validator_value) + where)]
    return [Misfit("invalid_value", key, f"{keyword}: {json.dumps(value, ensure_ascii=False)[:200]}{where}")]


@cache
def _validator() -> Any:
    from jsonschema import Draft202012Validator, validators

    stock = Draft202012Validator.VALIDATORS

    def unevaluated_properties(validator: Any, value: Any, instance: Any, schema: Any) -> Any:
        # jsonschema's own would run the patterns with no timeout.
        if "'patternProperties'" not in (text := repr(_run.get().schema)):
            _spend(len(text) // 100)
            return stock["unevaluatedProperties"](validator, value, instance, schema)
        _run.get().complete = False
        return None

    keywords = stock | {
        "$ref": _reference,
        "additionalProperties": _additional_properties,
        "multipleOf": _multiple_of,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "unevaluatedProperties": unevaluated_properties,
        "uniqueItems": _unique_items,
    }
    metered = {name: _metered(keyword) for name, keyword in keywords.items()}
    return validators.extend(Draft202012Validator, metered)  # type: ignore[no-untyped-call]


def _spend(steps: int) -> None:
    run = _run.get()
    run.steps -= steps
    if run.steps < 0:
        raise _OutOfSteps


def _metered(keyword: Keyword) -> Keyword:
    def run(validator: Any, value: Any, instance: Any, schema: Any) -> Iterable[Any] | None:
        # An error's message spells out the instance, so a large one costs more.
        sizes = (len(item) for item in (value, instance) if isinstance(item, list | dict))
        _spend(1 + sum(sizes) // 20 + (len(instance) // 2_000 if isinstance(instance, str) else 0))
        return keyword(validator, value, instance, schema)

    return run


def _error() -> Any:
    from jsonschema import ValidationError

    return ValidationError("")


def _matches(pattern: str, text: str) -> bool | None:
    run, start = _run.get(), time.thread_time()
    found = search(pattern, text)
    run.complete &= found is not None
    run.pattern_seconds -= time.thread_time() - start
    _spend(1 if run.pattern_seconds > 0 else _STEPS)
    return found


def _reference(validator: Any, reference: str, instance: Any, _: Any) -> Iterator[Any]:
    yield from validator.descend(instance, referent(reference, _run.get().schema["$defs"]))


def _pattern(_: Any, pattern: str, instance: Any, __: Any) -> Iterator[Any]:
    if isinstance(instance, str) and _matches(pattern, instance) is False:
        yield _error()


def _pattern_properties(validator: Any, patterns: dict[str, Any], instance: Any, _: Any) -> Iterator[Any]:
    for key, value in instance.items() if isinstance(instance, dict) else ():
        for pattern, schema in patterns.items():
            if _matches(pattern, key):
                yield from validator.descend(value, schema, path=key)


def _additional_properties(validator: Any, additional: Any, instance: Any, schema: Any) -> Iterator[Any]:
    for key, value in instance.items() if isinstance(instance, dict) else ():
        patterns = schema.get("patternProperties", ())
        if key not in schema.get("properties", ()) and all(_matches(pattern, key) is False for pattern in patterns):
            yield from validator.descend(value, additional, path=key)


def _multiple_of(validator: Any, step: float, instance: Any, _: Any) -> Iterator[Any]:
    # By their digits: in binary, 0.07 is no multiple of 0.01.
    finite = validator.is_type(instance, "number") and abs(instance) != float("inf")
    if finite and Fraction(repr(instance)) % Fraction(repr(step)):
        yield _error()


def _unique_items(_: Any, __: bool, instance: Any, ___: Any) -> Iterator[Any]:
    if isinstance(instance, list) and len(set(map(canonical, instance))) < len(instance):
        yield _error()
