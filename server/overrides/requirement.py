"""A steered call can be refused only where overrides are seen. Elsewhere the setting must not seem to hold."""

from hermes_xml.protocol.options import Options
from hermes_xml.protocol.routes import RequestError
from hermes_xml.server.overrides import IN_API, IN_ENGINE
from hermes_xml.server.patch import is_patched
from hermes_xml.server.request.plan import Splitter


def are_overrides_reported() -> bool:
    """The workers' patches are not among these: only a worker loads the model runner."""
    return is_patched(IN_API) and is_patched(IN_ENGINE)


def require_overrides_to_refuse_calls(options: Options, splitter: Splitter) -> None:
    if options.refuse_steered and (splitter == "vllm" or not are_overrides_reported()):
        obstacle = "beside this --reasoning-parser" if splitter == "vllm" else "on this vLLM"
        raise RequestError(
            f"hermes-xml cannot see overrides {obstacle}, so it cannot refuse steered calls: "
            "turn HERMES_XML_REFUSE_STEERED and hermes_xml_refuse_steered off"
        )
