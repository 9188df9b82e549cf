"""The hooks that every vLLM process gets. Each waits for a sign that the plugin is in use, and then loads more."""

from functools import wraps
from typing import Any

from hermes_xml.server import NAME
from hermes_xml.server.hook import Function, hook


@hook(
    "vllm.parser:ParserManager.get_parser",
    takes=("tool_parser_name", "reasoning_parser_name"),
    stage="plugin",
    loss="with --tool-call-parser hermes_xml, reasoning is not masked and calls inside it are lost",
)
def _start_in_api_server(get_parser: Function) -> Function:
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
        from hermes_xml.server.seam.start_up import start

        return start(composed, reasoning_parser_name)

    return get_joined_parser
