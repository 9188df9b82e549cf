"""A request's tools as typed signatures."""

import hashlib
import json
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from cachetools import LRUCache, cached

from hermes_xml.grammar.format.markup import why_unwritable
from hermes_xml.grammar.schema.normalise import MAX_DEPTH, Schema, TooDeep, tidy
from hermes_xml.grammar.schema.shape_reader import Reader
from hermes_xml.grammar.schema.shapes import ANY, Object, Shape, possible

MAX_TOOLS = 1024
MAX_SCHEMA_CHARS = 4_000_000
_CACHE_CHARS = 4 * MAX_SCHEMA_CHARS
_CACHE_ENTRIES = 128

_NOT_BRACES = bytes(set(range(256)) - set(b"{}"))
_NO_PARAMETERS: Schema = {"type": "object", "properties": {}}


class ToolError(ValueError):
    """The tools cannot be used. The message names the cause."""


class Skipped(NamedTuple):
    """A tool that the format cannot write."""

    name: str
    reason: str


@dataclass(frozen=True, eq=False)
class Signature:
    """One tool. Tools that share a name share a signature, which takes the arguments of either."""

    name: str
    strict: bool
    schema: Schema = field(repr=False)
    """The JSON Schema as it was given."""
    tidy_schema: Schema = field(repr=False)
    shape: Shape = field(repr=False)
    dangling: frozenset[str] = field(repr=False)

    @cached_property
    def forms(self) -> tuple[Object, ...]:
        """The objects that the arguments may be. A schema that nothing fits is read as allowing anything."""
        options = possible(self.shape.options) or self.shape.options or ANY.options
        return tuple(option for option in options if isinstance(option, Object))

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(key for form in self.forms for key in form.properties)


@dataclass(frozen=True)
class Toolset:
    """A request's tools. Toolsets with the same names and schemas are equal."""

    digest: str
    signatures: Mapping[str, Signature] = field(compare=False, repr=False)
    skipped: tuple[Skipped, ...] = field(compare=False)
    size: int = field(compare=False, repr=False)


def read_tools(tools: Iterable[Mapping[str, Any]]) -> Toolset:
    """Read tools in the shape of OpenAI's two APIs, Anthropic's or MCP's."""
    if isinstance(tools, str | bytes | Mapping) or not isinstance(tools, Iterable):
        raise ToolError(f"the tools must be a list, not {type(tools).__name__}")
    tools = list(tools)
    if len(tools) > MAX_TOOLS:
        raise ToolError(f"{len(tools)} tools are more than the limit of {MAX_TOOLS}")
    texts, size = [], 0
    for position, tool in enumerate(tools):
        texts.append(_essentials(position, tool))
        size += len(texts[-1])
        if size > MAX_SCHEMA_CHARS:
            raise ToolError(f"the tools' schemas are larger than the limit of {MAX_SCHEMA_CHARS:,} characters")
    return _read(hashlib.sha256("".join(texts).encode()).hexdigest(), texts)


def _essentials(position: int, tool: Any) -> str:
    """A tool's name, strictness and schema, as JSON."""
    function = tool.get("function", tool) if isinstance(tool, Mapping) else tool
    if not isinstance(function, Mapping):
        raise ToolError(f"tools[{position}] must be an object, not {type(function).__name__}")
    name = function.get("name")
    if not isinstance(name, str):
        raise ToolError(f"tools[{position}] has no name")
    schemas = (function.get(key) for key in ("parameters", "input_schema", "inputSchema"))
    schema: Any = next((schema for schema in schemas if schema is not None), {})
    if not isinstance(schema, Mapping):
        raise ToolError(f"the parameters of {name[:80]!r} must be an object, not {type(schema).__name__}")
    try:
        return json.dumps([name, function.get("strict") is True, schema], separators=(",", ":"), check_circular=False)
    except RecursionError:
        raise _too_deep(name) from None
    except (TypeError, ValueError) as error:
        raise ToolError(f"the parameters of {name[:80]!r} are not JSON: {error}") from None


def _too_deep(name: str) -> ToolError:
    return ToolError(f"the schema of {name[:80]!r} nests deeper than the limit of {MAX_DEPTH} levels")


@cached(
    LRUCache(_CACHE_CHARS, getsizeof=lambda toolset: max(toolset.size, _CACHE_CHARS // _CACHE_ENTRIES)),
    key=lambda digest, _: digest,
    lock=threading.Lock(),
)
def _read(digest: str, texts: list[str]) -> Toolset:
    by_name: dict[str, list[tuple[bool, Schema, int]]] = {}
    for text in filter(_looks_deep, texts):  # refuse these before the work on all the others
        name, strict, schema = json.loads(text)
        _signature(name, [(strict, schema, len(text))])
    for text in texts:
        name, strict, schema = json.loads(text)
        by_name.setdefault(name, []).append((strict, schema, len(text)))
    signatures, skipped = {}, []
    for name, variants in by_name.items():
        if reason := why_unwritable(name):
            skipped.append(Skipped(name, f"its name cannot be written: {reason}"))
            continue
        signature = _signature(name, variants)
        if all(any(why_unwritable(key) for key in form.required) for form in signature.forms):
            skipped.append(Skipped(name, "it requires a key that cannot be written in a tag"))
        else:
            signatures[name] = signature
    if not signatures:
        causes = "; ".join(f"{name[:80]!r}: {reason}" for name, reason in skipped[:3])
        raise ToolError(f"no tool is usable ({causes})" if skipped else "the list of tools is empty")
    return Toolset(digest, signatures, tuple(skipped), sum(map(len, texts)))


def _looks_deep(text: str) -> bool:
    braces = text.encode().translate(None, _NOT_BRACES)
    for _ in range(MAX_DEPTH):
        braces = braces.replace(b"{}", b"")
    return bool(braces)


def _signature(name: str, variants: list[tuple[bool, Schema, int]]) -> Signature:
    strict, schemas, sizes = zip(*variants, strict=True)
    try:
        tidy_schema, dangling = tidy([schema or _NO_PARAMETERS for schema in schemas])
    except TooDeep:
        raise _too_deep(name) from None
    schema = schemas[0] if len(schemas) == 1 else {"anyOf": list(schemas)}
    return Signature(name, all(strict), schema, tidy_schema, Reader(tidy_schema, sum(sizes)).root, frozenset(dangling))
