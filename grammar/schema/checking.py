"""Check a finished call against its schema, within a budget, so that no schema or value can stall the server."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import Any, Literal, NamedTuple

from hermes_xml.grammar import limits
from hermes_xml.grammar.schema.json_types import Schema
from hermes_xml.grammar.schema.keywords import GRAMMAR_KEYWORD, KEYWORDS, Keyword
from hermes_xml.grammar.schema.normalise import referent
from hermes_xml.grammar.schema.regexes import PatternSearch, Unsupported
from hermes_xml.grammar.schema.shapes import TextGrammar, one_of
from hermes_xml.grammar.schema.signature import Signature
from hermes_xml.grammar.schema.text_grammars import as_pattern

_STEPS_FOR_ERROR = 10
_STEPS_FOR_OVERFLOWED_STACK = 2_000

_Check = Callable[[Any, Any, Any, Any], Iterable[Any] | None]
"""As jsonschema calls one: with the validator, the keyword's value, the instance and the schema."""


class Misfit(NamedTuple):
    code: Literal["undeclared_tool", "undeclared_key", "missing_key", "wrong_type", "invalid_value", "unchecked_call"]
    key: str | None
    expected: str


class CheckBudget:
    """What one request may spend on checks and patterns. The parsers of all its choices share it, on any thread."""

    def __init__(self) -> None:
        self.steps = limits.STEPS_FOR_REQUEST
        self.patterns = PatternSearch()


@dataclass
class _Run:
    """One check in progress. jsonschema has no way to hand it to a keyword, so it stands in a context variable."""

    schema: Schema
    budget: CheckBudget
    steps: int = limits.STEPS_FOR_CALL
    complete: bool = True
    errors: dict[tuple[str, int], list[Any]] = field(default_factory=dict)
    """The errors found so far, by reference and by the value's id."""


class _OutOfSteps(Exception):
    pass


_run: ContextVar[_Run] = ContextVar("run")


def check(signature: Signature, arguments: dict[str, Any], budget: CheckBudget | None = None) -> list[Misfit]:
    """What does not fit. Without its request's `budget`, the call has one of its own."""
    misfits = _undeclared_keys(signature, arguments)
    stray = {misfit.key for misfit in misfits}
    declared = {key: value for key, value in arguments.items() if key not in stray}
    run = _Run(signature.tidy_schema, budget or CheckBudget())
    token = _run.set(run)
    try:
        for error in islice(_validator()(run.schema).iter_errors(declared), limits.MAX_MISFITS):
            misfits += _describe(error)
    except (_OutOfSteps, OverflowError):
        run.complete = False
    except RecursionError:
        run.complete = False
        run.budget.steps -= _STEPS_FOR_OVERFLOWED_STACK
    finally:
        _run.reset(token)
    misfits = list(dict.fromkeys(misfits))[: limits.MAX_MISFITS]
    if not run.complete:
        misfits.append(Misfit("unchecked_call", None, "a call that can be checked in time"))
    return misfits


def _undeclared_keys(signature: Signature, arguments: dict[str, Any]) -> list[Misfit]:
    stray = [key for key in arguments if key not in signature.keys]
    if not stray or not all(form.closed for form in signature.forms):
        return []
    expected = one_of(sorted(signature.keys)) if signature.keys else "no key"
    return [Misfit("undeclared_key", key, expected) for key in stray]


def _describe(error: Any) -> list[Misfit]:
    error = _innermost(error)
    path = list(error.path)
    key = path[0] if path else None
    # Inner keys may be the model's text, so only the depth is told.
    where = f" ({len(path) - 1} deep in the value)" if len(path) > 1 else ""
    if error.validator == "required":
        missing = (name for name in error.validator_value if name not in error.instance)
        return [Misfit("missing_key", name if key is None else key, f"the key {name!r}{where}") for name in missing]
    if types := _wanted_types(error):
        return [Misfit("wrong_type", key, " or ".join(types) + where)]
    wanted = json.dumps(error.validator_value, ensure_ascii=False)[:200]
    return [Misfit("invalid_value", key, f"{error.validator}: {wanted}{where}")]


def _wanted_types(error: Any) -> list[str]:
    """The types that the value should have had, if the error is one of `type`, or of `type` in each of an `anyOf`."""
    errors = error.context if error.validator == "anyOf" else [error]
    if any(inner.validator != "type" for inner in errors):
        return []
    return list(dict.fromkeys(name for inner in errors for name in inner.validator_value))


@cache
def _validator() -> Any:
    from jsonschema import Draft202012Validator, validators

    # These run patterns, for which jsonschema has no timeout.
    searching: dict[str, _Check] = {
        "additionalProperties": _additional_properties,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "unevaluatedProperties": _unevaluated_properties,
        GRAMMAR_KEYWORD: _text_grammar,
    }
    own = {name: _own_check(keyword) for name, keyword in KEYWORDS.items() if keyword.fits}
    unions = {name: _by_tag(Draft202012Validator.VALIDATORS[name]) for name in ("anyOf", "oneOf")}
    checks = Draft202012Validator.VALIDATORS | searching | own | unions | {"$ref": _reference}
    metered = {name: _metered(keyword_check) for name, keyword_check in checks.items()}
    return validators.extend(Draft202012Validator, metered)  # type: ignore[no-untyped-call]


def _own_check(keyword: Keyword) -> _Check:
    def run(validator: Any, value: Any, instance: Any, _: Any) -> Iterator[Any]:
        concerned = keyword.about is None or validator.is_type(instance, keyword.about)
        if concerned and keyword.fits and not keyword.fits(value, instance):
            yield _error()

    return run


def _metered(keyword_check: _Check) -> _Check:
    def run(validator: Any, value: Any, instance: Any, schema: Any) -> Iterable[Any] | None:
        # An error's message spells out the instance, so a large one costs more.
        members = sum(len(item) for item in (value, instance) if isinstance(item, list | dict))
        characters = len(instance) if isinstance(instance, str) else 0
        _spend(1 + members // 20 + characters // 2_000)
        return keyword_check(validator, value, instance, schema)

    return run


def _spend(steps: int) -> None:
    run = _run.get()
    run.steps -= steps
    run.budget.steps -= steps
    if run.steps < 0 or run.budget.steps < 0:
        raise _OutOfSteps


def _error() -> Any:
    from jsonschema import ValidationError

    return ValidationError("")


def _matches(pattern: str, text: str) -> bool | None:
    run = _run.get()
    found = run.budget.patterns.search(pattern, text)
    if found is None:
        run.complete = False
    _spend(1)
    return found


def _reference(validator: Any, reference: str, instance: Any, _: Any) -> Iterator[Any]:
    """Check a value against a definition once. Each branch of a recursive union asks again, at every level."""
    run, key = _run.get(), (reference, id(instance))
    if key not in run.errors:
        errors = validator.descend(instance, referent(reference, run.schema["$defs"]))
        run.errors[key] = [_innermost(error) for error in islice(errors, limits.MAX_MISFITS)]
    _spend(_STEPS_FOR_ERROR * len(run.errors[key]))
    yield from map(_detached, run.errors[key])


def _innermost(error: Any) -> Any:
    from jsonschema.exceptions import best_match

    return _detached(best_match([error]))


def _detached(error: Any) -> Any:
    """A copy with a path of its own, as jsonschema extends an error's path in place."""
    copy = type(error).create_from(error)
    copy.parent = None
    copy.path = copy.relative_path = error.absolute_path.copy()
    return copy


def _by_tag(union_check: _Check) -> _Check:
    """Where an object's tag picks some of a union's branches, leave out those that it rules out."""

    def run(validator: Any, branches: list[Schema], instance: Any, schema: Any) -> Iterable[Any] | None:
        if isinstance(instance, dict):
            _spend(len(branches) * (len(instance) + 2) // 40)
            verdicts = [_has_tags(branch, instance) for branch in branches]
            if any(verdicts):
                branches = [branch for branch, verdict in zip(branches, verdicts, strict=True) if verdict is not False]
        return union_check(validator, branches, instance, schema)

    return run


def _has_tags(branch: Schema, instance: dict[str, Any]) -> bool | None:
    """Whether the object has the branch's tags, as in `kind: cat`; None if it gives no key that is one."""
    if "$ref" in branch:
        branch = referent(branch["$ref"], _run.get().schema["$defs"])
    properties = branch.get("properties", {})
    enums = ((value, properties[key].get("enum", ())) for key, value in instance.items() if key in properties)
    verdicts = [value in enum for value, enum in enums if 0 < len(enum) <= limits.MAX_TAGS]
    return all(verdicts) if verdicts else None


def _pattern(_: Any, pattern: str, instance: Any, __: Any) -> Iterator[Any]:
    if isinstance(instance, str) and _matches(pattern, instance) is False:
        yield _error()


def _text_grammar(validator: Any, grammar: dict[str, str], instance: Any, schema: Any) -> Iterator[Any]:
    _spend(min(len(grammar["definition"]), limits.STEPS_FOR_CALL // 8))
    try:
        pattern = as_pattern(TextGrammar(**grammar))
    except Unsupported:
        _run.get().complete = False
    else:
        yield from _pattern(validator, pattern, instance, schema)


def _pattern_properties(validator: Any, patterns: dict[str, Any], instance: Any, _: Any) -> Iterator[Any]:
    if not isinstance(instance, dict):
        return
    for key, value in instance.items():
        for pattern, schema in patterns.items():
            if _matches(pattern, key):
                yield from validator.descend(value, schema, path=key)


def _additional_properties(validator: Any, additional: Any, instance: Any, schema: Any) -> Iterator[Any]:
    if not isinstance(instance, dict):
        return
    patterns = schema.get("patternProperties", ())
    for key, value in instance.items():
        if key not in schema.get("properties", ()) and all(_matches(pattern, key) is False for pattern in patterns):
            yield from validator.descend(value, additional, path=key)


def _unevaluated_properties(validator: Any, value: Any, instance: Any, schema: Any) -> Any:
    from jsonschema import Draft202012Validator

    run = _run.get()
    whole_schema = repr(run.schema)
    if "'patternProperties'" in whole_schema:
        run.complete = False
        return None
    _spend(len(whole_schema) // 100)
    return Draft202012Validator.VALIDATORS["unevaluatedProperties"](validator, value, instance, schema)
