"""The tool parser classes. A server uses `UnifiedParser`, one class for the whole output.

vLLM runs a reasoning parser, then a tool parser on what follows. That loses a call inside the reasoning, or runs one
that the model went on to reject. `unify` subclasses the pair that vLLM composed, so that our requests go to their
context and others are read as before.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

from vllm.reasoning import ReasoningParser
from vllm.tool_parsers import ToolParser

from hermes_xml.protocol.options import Options
from hermes_xml.server.api.choice import ChoiceReader
from hermes_xml.server.api.constraint import constrain
from hermes_xml.server.api.context import RequestContext, context_of
from hermes_xml.server.api.plan import Planner
from hermes_xml.server.api.relay import DeltaText
from hermes_xml.server.api.turn import ChoiceEnd, DeltaMessage, function_calls, merge
from hermes_xml.server.patch import require_vital_patches
from hermes_xml.server.symbols import api_class
from hermes_xml.server.vllm_types import Delta, Request, Tokenizer
from hermes_xml.server.vocabulary import Vocabulary, vocabulary_of


def unify(composed: type, planner: Planner) -> type:
    # Some versions set these on one shared class, each time that they compose a pair.
    parsers = {name: getattr(composed, name) for name in ("tool_parser_cls", "reasoning_parser_cls")}
    return type("HermesXmlParser", (UnifiedParser, composed), {"planner": planner, **parsers})


class UnifiedParser:
    """Mixed in before vLLM's class. vLLM makes one to adjust a request, and others to parse its choices."""

    planner: ClassVar[Planner]
    model_tokenizer: Tokenizer
    reasoning_parser: ReasoningParser

    _prompt_ids: Sequence[int] | None = None
    _context: RequestContext | None = None
    _choice: ChoiceReader | None = None

    @property
    def _vllm(self) -> Any:
        return super()

    @property
    def _vocabulary(self) -> Vocabulary:
        return vocabulary_of(self.model_tokenizer)

    def set_prompt_token_ids(self, prompt_token_ids: Sequence[int]) -> None:
        self._prompt_ids = prompt_token_ids
        if hasattr(self._vllm, "set_prompt_token_ids"):
            self._vllm.set_prompt_token_ids(prompt_token_ids)

    def adjust_request(self, request: Request) -> Request:
        context = self._find_context(request)
        if context is None:
            adjusted: Request = self._vllm.adjust_request(request)
            return adjusted
        if not context.plan.sees_reasoning:
            request = self.reasoning_parser.adjust_request(request)
        if context_of(request) is None:  # else `preprocess` has the request, and does this off the event loop
            context.attach_to(request)
            constrain(request, context.plan, self._vocabulary)
        return request

    def parse(
        self,
        model_output: str,
        request: Request,
        enable_auto_tools: bool = False,
        model_output_token_ids: Sequence[int] = (),
    ) -> object:
        context = self._find_context(request)
        if context is None:
            given = [model_output_token_ids] if model_output_token_ids else []  # 0.23 neither gives nor takes them
            return self._vllm.parse(model_output, request, enable_auto_tools, *given)
        reasoning, text = None, model_output
        if not context.plan.sees_reasoning:
            reasoning, text = self._vllm.extract_reasoning(model_output, request)
        turn = context.read_whole(text or "", self._vocabulary.looks_cut(model_output_token_ids))
        shown = (reasoning or turn.reply.reasoning) if context.plan.show_reasoning else None
        return shown or None, turn.reply.content or None, function_calls(turn)

    def parse_delta(
        self,
        delta_text: str,
        delta_token_ids: list[int],
        request: Request,
        prompt_token_ids: list[int] | None = None,
        **flags: bool,
    ) -> Any:
        self._prompt_ids = prompt_token_ids or self._prompt_ids
        context = self._context or self._find_context(request)
        if context is None:
            return self._vllm.parse_delta(delta_text, delta_token_ids, request, prompt_token_ids, **flags)
        step = (
            delta_text if isinstance(delta_text, DeltaText) else None
        )  # None for a text that came from no engine here
        is_cut = self._vocabulary.looks_cut(delta_token_ids) if flags.get("finished") else None
        if context.plan.sees_reasoning:
            return step.delta if step is not None else merge(self._read_loose(context, delta_text, is_cut))
        # With no tools, vLLM's own class only splits the reasoning off.
        toolless = request.model_copy(update={"tools": None, "tool_choice": "none"})
        split = self._vllm.parse_delta(delta_text, delta_token_ids, toolless, prompt_token_ids, **flags)
        split = split or DeltaMessage()
        reasoning = [DeltaMessage(reasoning=split.reasoning)] if split.reasoning else []
        if step is not None:
            answer = context.choice(step.choice).read_step(split.content or "", step.ending)
        else:
            answer = self._read_loose(context, split.content or "", is_cut)
        return merge(reasoning + answer)

    def count_reasoning_tokens(self, token_ids: Sequence[int]) -> int:
        if self._context is None or self._context.plan.splitter != "plugin":
            return int(self._vllm.count_reasoning_tokens(token_ids))
        return self._vocabulary.count_reasoning(token_ids, self._context.plan.turn.reasoning)

    def _read_loose(self, context: RequestContext, text: str, is_cut: bool | None) -> list[Delta]:
        """`is_cut` is None until the last piece."""
        self._choice = self._choice or context.loose_choice(streamed=True)
        return self._choice.read_step(text, None if is_cut is None else ChoiceEnd(cut=is_cut))

    def _find_context(self, request: Request) -> RequestContext | None:
        """The request's own, or a new one for a request that was rendered elsewhere."""
        self._context = context_of(request)
        if self._context is None and self.planner.wants(request):
            reasoning = self._vocabulary.reasoning_after(self._prompt_ids)
            self._context = RequestContext(self.planner.plan(request).starting(reasoning))
        return self._context


# vLLM imports this module only for a server that names our parser. If `get_parser` could not be patched, no other code
# of ours runs there.
require_vital_patches()

Extracted = api_class("ExtractedToolCallInformation")
ToolCall = api_class("ToolCall")


class HermesXmlToolParser(ToolParser):  # type: ignore[misc]
    """vLLM's public interface, for a caller that uses the class directly. It reads the text after the reasoning."""

    supports_required_and_named = False  # else vLLM gives those choices a JSON grammar
    engine_based_streaming = True  # asks for `finish_streaming`

    _choice: ChoiceReader | None = None

    def adjust_request(self, request: Request) -> Request:
        if request.tools and context_of(request) is None:
            constrain(request, _context(request).plan, vocabulary_of(self.model_tokenizer))
        return request

    def extract_tool_calls(self, model_output: str, request: Request) -> object:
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
        request: Request,
    ) -> Delta | None:
        if not _may_call(request):
            return DeltaMessage(content=delta_text) if delta_text else None
        self._choice = self._choice or _context(request).loose_choice(streamed=True)
        if delta_token_ids and delta_token_ids[-1] == self.model_tokenizer.eos_token_id:
            return self._finish(delta_text, cut=False)
        return merge(self._choice.read_step(delta_text, None))

    def finish_streaming(self) -> Delta | None:
        return self._finish("", cut=True)

    def _finish(self, text: str, cut: bool) -> Delta | None:
        choice, self._choice = self._choice, None
        return merge(choice.read_step(text, ChoiceEnd(cut=cut))) if choice else None


def _may_call(request: Request) -> bool:
    return bool(request.tools) and request.tool_choice != "none"


def _context(request: Request) -> RequestContext:
    return RequestContext(Planner(Options.from_environment()).plan(request))
