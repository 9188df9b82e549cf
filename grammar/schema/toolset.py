"""A request's tools as typed signatures."""

import hashlib
import json
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cachetools import LRUCache

from hermes_xml.grammar import limits
from hermes_xml.grammar.format.markup import why_unwritable
from hermes_xml.grammar.schema.json_types import Schema, values_of
from hermes_xml.grammar.schema.normalise import TooDeep, applying, tidy
from hermes_xml.grammar.schema.regexes import PatternSearch
from hermes_xml.grammar.schema.shape_reader import ShapeReader
from hermes_xml.grammar.schema.signature import Signature

_NOT_BRACES = bytes(set(range(256)) - set(b"{}"))
_NO_PARAMETERS: Schema = {"type": "object", "properties": {}}


class ToolError(ValueError):
    """The tools cannot be used. The message names the cause."""


class Skipped(NamedTuple):
    """A tool that the format cannot write."""

    name: str
    reason: str


@dataclass(frozen=True)
class Toolset:
    """A request's tools. Toolsets with the same names and schemas are equal."""

    digest: str
    signatures: Mapping[str, Signature] = field(compare=False, repr=False)
    skipped: tuple[Skipped, ...] = field(compare=False)
    size: int = field(compare=False, repr=False)
    _patterns: PatternSearch = field(default_factory=PatternSearch, compare=False, repr=False)

    @property
    def timed_out(self) -> bool:
        """Whether a pattern was too slow for a key or an enum beside it. What was read then is not for reuse."""
        return self._patterns.timed_out


class _Tool(NamedTuple):
    """What matters of one tool."""

    name: str
    strict: bool
    schema: Schema
    size: int


_toolsets: LRUCache[str, Toolset] = LRUCache(
    limits.CACHE_CHARS, getsizeof=lambda toolset: max(toolset.size, limits.CACHE_CHARS // limits.CACHE_ENTRIES)
)
_lock = threading.Lock()


def read_tools(tools: Iterable[Mapping[str, Any]]) -> Toolset:
    """Read tools in the shape of OpenAI's two APIs, Anthropic's or MCP's."""
    if isinstance(tools, str | bytes | Mapping) or not isinstance(tools, Iterable):
        raise ToolError(f"the tools must be a list, not {type(tools).__name__}")
    tools = list(tools)
    if len(tools) > limits.MAX_TOOLS:
        raise ToolError(f"{len(tools)} tools are more than the limit of {limits.MAX_TOOLS}")
    texts, size = [], 0
    for position, tool in enumerate(tools):
        texts.append(_essentials(position, tool))
        size += len(texts[-1])
        if size > limits.MAX_SCHEMA_CHARS:
            raise ToolError(f"the tools' schemas are larger than the limit of {limits.MAX_SCHEMA_CHARS:,} characters")
    digest = hashlib.sha256("".join(texts).encode()).hexdigest()
    with _lock:
        toolset = _toolsets.get(digest)
    if toolset is None or toolset.timed_out:
        toolset = _read(digest, texts)
        with _lock:
            _toolsets[digest] = toolset
    return toolset


def _essentials(position: int, tool: Any) -> str:
    """A tool's name, strictness and schema, as JSON."""
    function = tool.get("function", tool) if isinstance(tool, Mapping) else tool
    if not isinstance(function, Mapping):
        raise ToolError(f"tools[{position}] must be an object, not {type(function).__name__}")
    name = function.get("name")
    if not isinstance(name, str):
        raise ToolError(f"tools[{position}] has no name")
    schemas = (function.get(key) for key in ("parameters", "input_schema", "inputSchema"))
    given: Any = next((schema for schema in schemas if schema is not None), {})
    schema = schema_object(given)
    if schema is None:
        raise ToolError(f"the parameters of {name[:80]!r} must be an object, not {type(given).__name__}")
    try:
        return json.dumps([name, function.get("strict") is True, schema], separators=(",", ":"), check_circular=False)
    except RecursionError:
        raise _too_deep(name) from None
    except (TypeError, ValueError) as error:
        raise ToolError(f"the parameters of {name[:80]!r} are not JSON: {error}") from None


def schema_object(given: object) -> Mapping[str, Any] | None:
    """A tool's schema, which some clients send as JSON text. Some languages write an empty object as an empty list."""
    if isinstance(given, str):
        try:
            given = json.loads(given.strip() or "{}")
        except (ValueError, RecursionError):
            return None
    if given in (None, []):
        return {}
    return given if isinstance(given, Mapping) else None


def _too_deep(name: str) -> ToolError:
    return ToolError(f"the schema of {name[:80]!r} nests deeper than the limit of {limits.MAX_DEPTH} levels")


def _read(digest: str, texts: list[str]) -> Toolset:
    patterns = PatternSearch()
    for text in filter(_looks_deep, texts):  # refuse these before the work on all the others
        _signature([_load(text)], patterns)
    by_name: dict[str, list[_Tool]] = {}
    for tool in map(_load, texts):
        by_name.setdefault(tool.name, []).append(tool)
    signatures, skipped = {}, []
    for name, namesakes in by_name.items():
        if reason := why_unwritable(name):
            skipped.append(Skipped(name, f"its name cannot be written: {reason}"))
            continue
        signature = _signature(namesakes, patterns)
        if _needs_unwritable_key(signature):
            skipped.append(Skipped(name, "it requires a key that cannot be written in a tag"))
        else:
            signatures[name] = signature
    if not signatures:
        causes = "; ".join(f"{name[:80]!r}: {reason}" for name, reason in skipped[:3])
        raise ToolError(f"no tool is usable ({causes})" if skipped else "the list of tools is empty")
    return Toolset(digest, signatures, tuple(skipped), sum(map(len, texts)), patterns)


def _load(text: str) -> _Tool:
    name, strict, schema = json.loads(text)
    return _Tool(name, strict, schema, len(text))


def _looks_deep(text: str) -> bool:
    braces = text.encode().translate(None, _NOT_BRACES)
    for _ in range(limits.MAX_DEPTH):
        braces = braces.replace(b"{}", b"")
    return bool(braces)


def _needs_unwritable_key(signature: Signature) -> bool:
    # Nearly every tool is cleared without reading its forms.
    parts = list(applying(signature.tidy_schema))
    required = (key for keys in values_of("required", parts) for key in keys)
    if not values_of("enum", parts) and not any(map(why_unwritable, required)):
        return False
    return all(any(map(why_unwritable, form.required)) for form in signature.forms)


def _signature(namesakes: list[_Tool], patterns: PatternSearch) -> Signature:
    name = namesakes[0].name
    schemas = [tool.schema for tool in namesakes]
    try:
        tidy_schema, dangling = tidy([schema or _NO_PARAMETERS for schema in schemas])
    except TooDeep:
        raise _too_deep(name) from None
    return Signature(
        name=name,
        strict=all(tool.strict for tool in namesakes),
        schema=schemas[0] if len(schemas) == 1 else {"anyOf": schemas},
        tidy_schema=tidy_schema,
        shape=ShapeReader(tidy_schema, sum(tool.size for tool in namesakes), patterns).root,
        dangling=frozenset(dangling),
    )
