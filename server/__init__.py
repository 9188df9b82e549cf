"""The vLLM plugin. vLLM calls `register` in each of its processes; nothing else here is public."""

__all__ = ["register"]

NAME = "hermes_xml"


def register() -> None:
    """Make the two parsers known by name. The rest is imported only by a server that asks for them."""
    from vllm.reasoning import ReasoningParserManager
    from vllm.tool_parsers import ToolParserManager

    from hermes_xml.server.drafts import start_up as drafts
    from hermes_xml.server.hook import install_hooks
    from hermes_xml.server.seam import gates

    seam = f"{__name__}.seam"
    ToolParserManager.register_lazy_module(NAME, f"{seam}.tool_parser", "HermesXmlToolParser")
    ReasoningParserManager.register_lazy_module(NAME, f"{seam}.reasoning_parser", "HermesXmlReasoningParser")
    drafts.register_method()
    install_hooks("plugin", gates, drafts)
