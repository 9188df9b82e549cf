"""For the routes of vLLM 0.34 and before."""

from hermes_xml.protocol.rewrites.table import Rewrite
from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.rewrites.walk import map_entries
from hermes_xml.protocol.routes import RESPONSES, Json
from hermes_xml.server.symbols import api_class


def _requires_item_types() -> bool:
    answer = {"role": "assistant", "content": [{"type": "output_text", "text": "Six."}]}
    try:
        api_class("ResponsesRequest")(input=[answer])
    except ValueError:
        return True
    return False


def _with_typed_answers(body: Json, _: Target) -> Json:
    return map_entries(body, lambda item: {"type": "message", **item} if item.get("role") == "assistant" else item)


BODY_REWRITES = (
    (
        _requires_item_types,
        Rewrite(
            "item_type",
            _with_typed_answers,
            "this vLLM refuses an earlier answer in parts unless it has a type, so that is filled in",
            (RESPONSES,),
        ),
    ),
)
