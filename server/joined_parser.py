"""One parser for the whole output.

vLLM runs a reasoning parser, then a tool parser on what follows. That loses a call inside reasoning, or runs a draft.
`join` subclasses the pair that vLLM composed, so that our requests are read in one pass and others as before.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

from hermes_xml.server import NAME, compat, hooks
from hermes_xml.server.options import Options
from hermes_xml.server.plan import Plan, plan_of
from hermes_xml.server.planner import Planner, constrain
from hermes_xml.server.reading import DeltaStream, function_calls, merge, read_whole, was_cut
from hermes_xml.server.report import report_turn
from hermes_xml.server.vocabulary import vocabulary_of

# The reasoning parsers whose tags are the ones that our grammar and parser know.
_THINK_PARSERS = (NAME, "qwen3", "deepseek_r1")


def join(composed: Any, reasoning_parser: str | None) -> Any:
    compat.require_xgrammar()
    options = Options.from_environment("schema" if compat.makes_all_tools_strict(composed) else "types")
    if reasoning_parser and reasoning_parser not in _THINK_PARSERS:
        compat.logger.warning(
            "hermes-xml: beside --reasoning-parser %s, the mask starts only when the reasoning ends, and calls inside "
            "it are lost. For a model that reasons in <think> tags, use --reasoning-parser %s.",
            reasoning_parser,
            NAME,
        )
        return composed
    planner = Planner(options, split_reasoning=bool(reasoning_parser), owns_reasoning=reasoning_parser == NAME)
    hooks.install(planner)
    parsers = {name: getattr(composed, name) for name in ("tool_parser_cls", "reasoning_parser_cls")}
    return type("HermesXmlParser", (JoinedParser, compat.ResponseItems, composed), {"planner": planner, **parsers})


class JoinedParser:
    """Mixed in before vLLM's class. Where the hooks have done the work, it only hands their results over."""

    planner: ClassVar[Planner]
    model_tokenizer: Any

    _prompt_ids: Sequence[int] | None = None
    _plan: Plan | None = None
    _stream: DeltaStream | None = None

    @property
    def _vllm(self) -> Any:
        return super()

    def set_prompt_token_ids(self, prompt_token_ids: Sequence[int]) -> None:
        self._prompt_ids = prompt_token_ids
        if hasattr(self._vllm, "set_prompt_token_ids"):
            self._vllm.set_prompt_token_ids(prompt_token_ids)

    def adjust_request(self, request: Any) -> Any:
        if plan_of(request) is not None:
            return request
        plan = self._find_plan(request)
        if plan is None:
            return self._vllm.adjust_request(request)
        plan.attach(request)
        constrain(request, plan, vocabulary_of(self.model_tokenizer))
        if plan.masked:
            compat.mask_from_first_token(request)
        return request

    def parse(
        self,
        model_output: str,
        request: Any,
        enable_auto_tools: bool = False,
        model_output_token_ids: Sequence[int] = (),
    ) -> Any:
        plan = self._find_plan(request)
        if plan is None:
            return self._vllm.parse(model_output, request, enable_auto_tools, model_output_token_ids)
        if len(plan.problems) < len(plan.outputs):
            reply = read_whole(plan, model_output, was_cut(plan.outputs[len(plan.problems)]))
            plan.problems.append(report_turn(plan, reply.calls, reply.problems))
        elif plan.outputs:  # a stream that vLLM reads again for its closing event, and that is counted already
            reply = read_whole(plan, model_output, was_cut(plan.outputs[-1]))
        else:
            reply = read_whole(
                plan, model_output, vocabulary_of(self.model_tokenizer).looks_cut(model_output_token_ids)
            )
            report_turn(plan, reply.calls, reply.problems)
        return (reply.reasoning if plan.show_reasoning else None) or None, reply.content or None, function_calls(reply)

    def parse_delta(
        self,
        delta_text: str,
        delta_token_ids: list[int],
        request: Any,
        prompt_token_ids: list[int] | None = None,
        **flags: bool,
    ) -> Any:
        self._prompt_ids = prompt_token_ids or self._prompt_ids
        plan = self._plan or self._find_plan(request)
        if plan is None:
            return self._vllm.parse_delta(delta_text, delta_token_ids, request, prompt_token_ids, **flags)
        if plan.step is not None:
            return plan.step.delta
        if self._stream is None:
            self._stream = DeltaStream(plan)
        if flags.get("finished"):
            return merge(
                self._stream.finish(delta_text, vocabulary_of(self.model_tokenizer).looks_cut(delta_token_ids))
            )
        return merge(self._stream.feed(delta_text))

    def count_reasoning_tokens(self, token_ids: Sequence[int]) -> int:
        if self._plan is None:
            return int(self._vllm.count_reasoning_tokens(token_ids))
        if not self._plan.split_reasoning:
            return 0
        return vocabulary_of(self.model_tokenizer).count_reasoning(token_ids, self._plan.turn.reasoning)

    def _find_plan(self, request: Any) -> Plan | None:
        self._plan = plan_of(request)
        if self._plan is None and self.planner.wants(request):
            self._plan = self.planner.plan(
                request, vocabulary_of(self.model_tokenizer).reasoning_after(self._prompt_ids)
            )
        return self._plan
