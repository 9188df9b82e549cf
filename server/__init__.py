"""The vLLM plugin. vLLM calls `register` in each of its processes; nothing else here is public."""

from collections.abc import Callable
from functools import wraps
from typing import Any

__all__ = ["register"]

NAME = "hermes_xml"


def register() -> None:
    """Make the two parsers known by name. The rest is imported only by a server that asks for them."""
    from vllm.reasoning import ReasoningParserManager
    from vllm.tool_parsers import ToolParserManager

    from hermes_xml.server import compat

    ToolParserManager.register_lazy_module(NAME, f"{__name__}.tool_parser", "HermesXmlToolParser")
    ReasoningParserManager.register_lazy_module(NAME, f"{__name__}.reasoning_parser", "HermesXmlReasoningParser")
    compat.COMPOSE.install(_join_parsers)
    compat.mend_engine()


def _join_parsers(get_parser: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(get_parser)
    def get_joined_parser(
        manager: Any,
        tool_parser_name: str | None = None,
        reasoning_parser_name: str | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        composed = get_parser(manager, tool_parser_name, reasoning_parser_name, *args, **kwargs)
        if tool_parser_name != NAME or composed is None or composed.tool_parser_cls is None:
            return composed
        from hermes_xml.server.joined_parser import join

        return join(composed, reasoning_parser_name)

    return get_joined_parser
