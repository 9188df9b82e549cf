"""The vLLM plugin. vLLM calls `register` in each of its processes. Only that and `offline` are public."""

__all__ = ["register"]

NAME = "hermes_xml"


def register() -> None:
    """Make the two parsers known by name. The rest is imported only by a server that asks for them."""
    from vllm.reasoning import ReasoningParserManager
    from vllm.tool_parsers import ToolParserManager

    from hermes_xml.server import activation, drafts
    from hermes_xml.server.patch import apply_patches

    api = f"{__name__}.api"
    ToolParserManager.register_lazy_module(NAME, f"{api}.parsers", "HermesXmlToolParser")
    ReasoningParserManager.register_lazy_module(NAME, f"{api}.reasoning_parser", "HermesXmlReasoningParser")
    drafts.register_method()
    apply_patches("plugin", activation, drafts)
