"""Documents and files in a body become text, since vLLM drops or refuses them."""

from urllib.request import DataHandler, Request

from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.rewrites.walk import as_parts, map_entries, map_parts, text_kind, text_part, unreadable
from hermes_xml.protocol.routes import Json, MalformedError, RequestError, objects_in, reading_json, text_of

_DOCUMENT_PARTS = ("document", "search_result", "file", "input_file")
_IMAGE_PARTS = ("image_url", "input_image", "image")
_DOCUMENT_URLS = ("data:application/pdf", "data:application/json", "data:text/")
"""LiteLLM sends these as images."""
_STORED_MEDIA = ("image", "input_image", "input_audio", "input_video_reference")
_DETAILS = ("auto", "low", "high")
_CHARSETS = ("iso", "latin", "windows", "cp", "utf-16", "utf-32", "shift", "euc", "gb", "big5", "koi8")
"""The starts of their names. Python has other codecs, such as `punycode`, that take quadratic time."""


def with_documents_as_text(body: Json, target: Target) -> Json:
    kind = text_kind(target.route)

    def as_text(part: Json) -> Json:
        if part.get("type") == "tool_result":
            return map_parts(part, as_text)
        if _is_stored_elsewhere(part):
            return text_part(unreadable("a file that is given only by its id"), kind)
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

    return map_entries(map_parts(body, as_text, "system"), entry_as_text)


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


def _is_stored_elsewhere(part: Json) -> bool:
    if part.get("type") not in _STORED_MEDIA or part.get("image_url"):
        return False
    holder = part.get("source") or part
    return bool(holder.get("file_id") or holder.get("video_id"))


def _image_url(part: Json) -> str:
    image = part.get("image_url") or part.get("source")
    return str(image.get("url") if isinstance(image, dict) else image)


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
    url = file_data if file_data.startswith("data:") else f"data:;base64,{file_data}"
    if url.startswith("data:application/pdf"):
        return unreadable("a PDF")
    try:
        file = DataHandler().data_open(Request(url))
        data: bytes = file.read()
        charset = file.headers.get_content_charset("")
        if data.startswith(b"%PDF"):
            return unreadable("a PDF")
        return data.decode(charset if charset.startswith(_CHARSETS) else "utf-8") or unreadable("a file")
    except (ValueError, LookupError):
        return unreadable("a file")


def with_image_details(entry: Json) -> Json:
    """vLLM checks the detail, and then does not use it."""
    return map_parts(map_parts(entry, _detailed), _detailed, "output")


def _detailed(part: Json) -> Json:
    match part:
        case {"type": "input_image"} if part.get("detail") not in _DETAILS:
            return {**part, "detail": "auto"}
        case {"type": "image_url", "image_url": {"detail": detail} as image} if detail not in _DETAILS:
            return {**part, "image_url": {**image, "detail": "auto"}}
    return part
