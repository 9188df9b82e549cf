"""The tool parser as vLLM's public interface has it, for a caller that uses the class directly.

A server reads our requests with `unified_parser`, which also knows how a turn ended.
"""

from collections.abc import Sequence
from typing import Any

from vllm.tool_parsers import ToolParser

from hermes_xml.protocol.options import Options
from hermes_xml.server.context import RequestContext, context_of
from hermes_xml.server.patch import require_vital_patches
from hermes_xml.server.reply.choice import ChoiceReader
from hermes_xml.server.reply.deltas import DeltaMessage, function_calls, merge
from hermes_xml.server.reply.finished import ChoiceEnd
from hermes_xml.server.request.constraint import constrain
from hermes_xml.server.request.planner import Planner
from hermes_xml.server.symbols import api_class
from hermes_xml.server.vocabulary import vocabulary_of

# vLLM imports this module only for a server that names our parser. If `get_parser` could not be patched, no other code
# of ours runs there.
require_vital_patches()

Extracted = api_class("ExtractedToolCallInformation")
ToolCall = api_class("ToolCall")


class HermesXmlToolParser(ToolParser):  # type: ignore[misc]
    """Reads the text that follows the reasoning."""

    supports_required_and_named = False  # else vLLM gives those choices a JSON grammar
    engine_based_streaming = True  # asks for `finish_streaming`

    _choice: ChoiceReader | None = None

    def adjust_request(self, request: Any) -> Any:
        if request.tools and context_of(request) is None:
            constrain(request, _context(request).plan, vocabulary_of(self.model_tokenizer))
        return request

    def extract_tool_calls(self, model_output: str, request: Any) -> Any:
        if not _may_call(request):
            return Extracted(tools_called=False, tool_calls=[], content=model_output)
        # This interface gives neither tokens nor a finish reason, so the text is taken to be whole.
        turn = _context(request).read_whole(model_output, looks_cut=False)
        calls = [ToolCall(id=call.id, function=call) for call in function_calls(turn)]
        return Extracted(tools_called=bool(calls), tool_calls=calls, content=turn.reply.content or None)

    def extract_tool_calls_streaming(
        self,
        previous_text: str,
        current_text: str,
        delta_text: str,
        previous_token_ids: Sequence[int],
        current_token_ids: Sequence[int],
        delta_token_ids: Sequence[int],
        request: Any,
    ) -> Any:
        if not _may_call(request):
            return DeltaMessage(content=delta_text) if delta_text else None
        self._choice = self._choice or _context(request).loose_choice(streamed=True)
        if delta_token_ids and delta_token_ids[-1] == self.model_tokenizer.eos_token_id:
            return self._finish(delta_text, cut=False)
        return merge(self._choice.read_step(delta_text, None))

    def finish_streaming(self) -> Any:
        return self._finish("", cut=True)

    def _finish(self, text: str, cut: bool) -> Any:
        choice, self._choice = self._choice, None
        return merge(choice.read_step(text, ChoiceEnd(cut=cut))) if choice else None


def _may_call(request: Any) -> bool:
    return bool(request.tools) and request.tool_choice != "none"


def _context(request: Any) -> RequestContext:
    return RequestContext(Planner(Options.from_environment()).plan(request))
