"""The tool parser as vLLM's public interface has it, for text that follows the reasoning.

A server normally reads our requests with `joined_parser`. This class does the work where that cannot be put in:
beside a reasoning parser with other tags, or for a caller that uses the class directly.
"""

from collections.abc import Sequence
from typing import Any

from vllm.tool_parsers import ToolParser

from hermes_xml.server import compat
from hermes_xml.server.options import Options
from hermes_xml.server.plan import Plan, plan_of
from hermes_xml.server.planner import Planner, constrain
from hermes_xml.server.reading import DeltaMessage, DeltaStream, function_calls, merge, read_whole
from hermes_xml.server.report import report_turn
from hermes_xml.server.vocabulary import vocabulary_of

Extracted = compat.protocol("ExtractedToolCallInformation")
ToolCall = compat.protocol("ToolCall")


class HermesXmlToolParser(ToolParser):  # type: ignore[misc]
    supports_required_and_named = False  # else vLLM gives those choices a JSON grammar
    engine_based_streaming = True  # asks for `finish_streaming`

    _stream: DeltaStream | None = None

    def adjust_request(self, request: Any) -> Any:
        if request.tools and plan_of(request) is None:
            constrain(request, _plan(request), vocabulary_of(self.model_tokenizer))
        return request

    def extract_tool_calls(self, model_output: str, request: Any) -> Any:
        if not request.tools or request.tool_choice == "none":
            return Extracted(tools_called=False, tool_calls=[], content=model_output)
        plan = _plan(request)
        reply = read_whole(plan, model_output, cut=False)
        report_turn(plan, reply.calls, reply.problems)
        calls = [ToolCall(id=call.id, function=call) for call in function_calls(reply)]
        return Extracted(tools_called=bool(calls), tool_calls=calls, content=reply.content or None)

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
        if not request.tools or request.tool_choice == "none":
            return DeltaMessage(content=delta_text) if delta_text else None
        if self._stream is None:
            self._stream = DeltaStream(_plan(request))
        if delta_token_ids and delta_token_ids[-1] == self.model_tokenizer.eos_token_id:
            stream, self._stream = self._stream, None
            return merge(stream.finish(delta_text, cut=False))
        return merge(self._stream.feed(delta_text))

    def finish_streaming(self) -> Any:
        stream, self._stream = self._stream, None
        return merge(stream.finish("", cut=True)) if stream else None


def _plan(request: Any) -> Plan:
    return Planner(Options.from_environment()).plan(request)
