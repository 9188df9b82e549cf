"""The server's settings for the chat template, as the arguments that `preprocess_chat` takes up to vLLM 0.35.

From 0.36 on the renderer holds them, and only a request's own fields can outrank them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hermes_xml.protocol.routes import Json
from hermes_xml.server.symbols import find

ARE_IN_RENDERER = find("vllm.renderers.base:BaseRenderer.resolve_chat_params") is not None

_ATTRIBUTES = {
    "default_template": "chat_template",
    "default_template_content_format": "chat_template_content_format",
    "default_template_kwargs": "default_chat_template_kwargs",
}


def renderers_settings(renderer: Any) -> Json:
    """Empty where they are arguments."""
    if not ARE_IN_RENDERER:
        return {}
    return {argument: getattr(renderer.chat_template_config, name) for argument, name in _ATTRIBUTES.items()}


def template_options(host: Any, request: Any, arguments: Json) -> Json:
    """What the template would get, after the server's defaults and its `--reasoning-effort-map`."""
    if ARE_IN_RENDERER:
        return dict(host.renderer.resolve_chat_params(request.build_chat_params()).chat_template_kwargs)
    has_effort = hasattr(request, "reasoning_effort") or hasattr(request, "reasoning")
    efforts = [host.reasoning_effort_map] if has_effort and getattr(host, "reasoning_effort_map", None) else []
    params = request.build_chat_params(None, "auto", *efforts)
    return dict(params.with_defaults(arguments.get("default_template_kwargs")).chat_template_kwargs)


@contextmanager
def settings_in_request(request: Any, arguments: Json, settings: Json) -> Iterator[Json]:
    """Lend the request those arguments that differ from the renderer's `settings`, and yield the rest."""
    changed = {name: arguments[name] for name in settings if arguments[name] != settings[name]}
    rest = {name: value for name, value in arguments.items() if name not in settings}
    if not changed:
        yield rest
        return
    own = request.chat_template_kwargs
    template = {"chat_template": changed["default_template"]} if "default_template" in changed else {}
    request.chat_template_kwargs = template | (own or {}) | changed.get("default_template_kwargs", {})
    try:
        yield rest
    finally:
        request.chat_template_kwargs = own
