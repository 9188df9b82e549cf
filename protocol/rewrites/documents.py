"""Documents and files in a body become text, since vLLM drops or refuses them."""

import base64
import re
from urllib.parse import unquote_to_bytes

from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.rewrites.walk import as_parts, map_entries, map_parts, text_part
from hermes_xml.protocol.routes import RESPONSES, Json, MalformedError, RequestError, objects_in, reading_json, text_of

_DOCUMENT_PARTS = ("document", "search_result", "file", "input_file")
_IMAGE_PARTS = ("image_url", "input_image")
_DOCUMENT_URLS = ("data:application/pdf", "data:application/json", "data:text/")
"""LiteLLM sends these as images."""
_RESULT_BLOCKS = ("text", "image", "tool_reference")
"""On /v1/messages, vLLM drops a result's other blocks without a word."""
_PROVIDER_BLOCK = re.compile(r"\w+_tool_(use|result)|container_upload")
"""What Anthropic's own tools leave in a conversation that began there."""


def unreadable(what: str) -> str:
    return f"[Left out, as this model cannot read it: {what}]"


def with_documents_as_text(body: Json, target: Target) -> Json:
    kind = "input_text" if target.route == RESPONSES else "text"

    def as_text(part: Json) -> Json:
        if part.get("type") == "tool_result":
            return map_parts(part, lambda block: _as_result_block(as_text(block)))
        if _PROVIDER_BLOCK.fullmatch(str(part.get("type"))):
            return _as_result_block(part)
        if not _is_document(part):
            return part
        try:
            with reading_json():
                text = _document_text(part)
        except MalformedError as error:  # vLLM checks no part of a result, and would drop it
            raise RequestError(f"a part of type {part['type']!r} cannot be read: {error}") from error
        return text_part(f"\n{text}\n", kind)  # a template may put nothing between parts

    def entry_as_text(entry: Json) -> Json:
        return map_parts(map_parts(_with_documents_in_result(entry), as_text), as_text, "output")

    return map_entries(body, entry_as_text)


def _with_documents_in_result(message: Json) -> Json:
    """Claude Code puts a file that a tool has read after the result.

    As a user's message it would be a new question, before which the template drops all reasoning.
    """
    blocks = objects_in(message.get("content"))
    kinds = [block.get("type") for block in blocks]
    results = kinds.count("tool_result")
    if not 0 < results < len(blocks) or any(kind != "document" for kind in kinds[results:]):
        return message
    *earlier, last = blocks[:results]
    return {**message, "content": [*earlier, {**last, "content": [*as_parts(last.get("content")), *blocks[results:]]}]}


def _is_document(part: Json) -> bool:
    kind = part.get("type")
    return kind in _DOCUMENT_PARTS or (kind in _IMAGE_PARTS and _image_url(part).startswith(_DOCUMENT_URLS))


def _image_url(part: Json) -> str:
    image = part.get("image_url")
    return str(image.get("url") if isinstance(image, dict) else image)


def _as_result_block(block: Json) -> Json:
    if block.get("type") in _RESULT_BLOCKS:
        return block
    holder = block["resource"] if isinstance(block.get("resource"), dict) else block  # as MCP writes a file
    return text_part(text_of(holder.get("text")) or unreadable(f"a block of type {block.get('type')}"))


def _document_text(part: Json) -> str:
    match part["type"]:
        case "document":
            return _lines(part.get("title"), part.get("context"), _source_text(part["source"]))
        case "search_result":
            return _lines(part.get("title"), part.get("source"), text_of(part.get("content")))
        case kind if kind in _IMAGE_PARTS:
            return _file_text(_image_url(part))
    file = part.get("file", part)
    return _lines(file.get("filename"), _file_text(str(file.get("file_data") or "")))


def _lines(*texts: str | None) -> str:
    return "\n".join(filter(None, texts))


def _source_text(source: Json) -> str:
    match source["type"]:
        case "text":
            return text_of(source["data"])
        case "content" if isinstance(source["content"], list):
            return _lines(*(block.get("text", unreadable("an image")) for block in source["content"]))
        case "content":
            return text_of(source["content"])
    return _file_text(f"data:{source.get('media_type', '')};base64,{source.get('data', '')}")


def _file_text(file_data: str) -> str:
    """`file_data` is a data URL, or base64 alone."""
    header, _, payload = file_data.partition(",") if file_data.startswith("data:") else (";base64", ",", file_data)
    if header.startswith("data:application/pdf"):
        return unreadable("a PDF")
    try:
        data = base64.b64decode(payload) if header.endswith(";base64") else unquote_to_bytes(payload)
        return unreadable("a PDF") if data.startswith(b"%PDF") else data.decode() or unreadable("a file")
    except ValueError:
        return unreadable("a file")
