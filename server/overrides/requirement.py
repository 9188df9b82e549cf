"""A steered call can be refused only where overrides are seen. Elsewhere the setting must not seem to hold."""

from hermes_xml.protocol.options import Options
from hermes_xml.protocol.routes import RequestError
from hermes_xml.server.patch import is_patched
from hermes_xml.server.request.plan import Splitter


def require_overrides_to_refuse_calls(options: Options, splitter: Splitter) -> None:
    if options.refuse_steered and (splitter == "vllm" or not is_patched("overrides")):
        obstacle = "beside this --reasoning-parser" if splitter == "vllm" else "on this vLLM"
        raise RequestError(
            f"hermes-xml cannot see overrides {obstacle}, so it cannot refuse steered calls: "
            "turn HERMES_XML_REFUSE_STEERED and hermes_xml_refuse_steered off"
        )
