"""In the engine: follow each request that has tools, wait where that pays, and offer its next tokens."""

from functools import cached_property, partial, wraps
from typing import Any
from weakref import WeakKeyDictionary

from vllm.v1.core.sched.async_scheduler import AsyncScheduler

from hermes_xml.server.drafts import OUTLINE, has_no_head
from hermes_xml.server.drafts.faults import log_fault
from hermes_xml.server.drafts.offer import DraftOffer, attach_offers
from hermes_xml.server.drafts.predictor import Predictor, Speller
from hermes_xml.server.patch import Function, patch


class DraftingScheduler(AsyncScheduler):  # type: ignore[misc]
    """vLLM's scheduler, which prepares a step while the last one runs, and so before it knows that step's tokens.

    Drafts are better for knowing them, but waiting leaves the device idle for a moment. So it waits only when every
    running request stands to gain. Otherwise it guesses further ahead, and the worker takes what still fits.
    """

    is_waiting = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._predictors: WeakKeyDictionary[Any, Predictor] = WeakKeyDictionary()
        self._has_head = not has_no_head(self.vllm_config)
        self._token_count: int = self.vllm_config.model_config.get_vocab_size()
        # Engines that share a model's experts must step together.
        self._may_wait = self.parallel_config.data_parallel_size == 1
        _skip_pause.apply()

    def add_request(self, request: Any) -> None:
        super().add_request(request)
        outline = (getattr(request.sampling_params, "extra_args", None) or {}).get(OUTLINE)
        if outline is None:
            return
        try:
            self._predictors[request] = Predictor(self._vocabulary, outline, request.prompt_token_ids or ())
        except Exception:
            log_fault("read the outline of a request's tools")

    def should_schedule(self) -> bool:
        """If not, the engine collects the step in flight and asks again."""
        self.is_waiting = (
            self._may_wait
            and any(request.num_in_flight_tokens for request in self.running)
            and all(map(self._gains_by_waiting, self.running))
        )
        return not self.is_waiting and bool(super().should_schedule())

    def schedule(self, *args: Any, **kwargs: Any) -> Any:
        output = super().schedule(*args, **kwargs)
        offers = {}
        for name in output.scheduled_spec_decode_tokens:
            request = self.requests[name]
            try:
                if offer := self._offer(request):
                    offers[name] = offer
            except Exception:
                self._give_up(request)
        attach_offers(output, offers)
        return output

    def _gains_by_waiting(self, request: Any) -> bool:
        try:
            predictor = self._predictor_for(request)
            return predictor is not None and not request.is_prefill_chunk and predictor.worth_waiting
        except Exception:
            self._give_up(request)
            return False

    def _offer(self, request: Any) -> DraftOffer | None:
        predictor = self._predictor_for(request)
        if predictor is None:
            return None
        # The placeholders stand for the most tokens that the steps in flight, and this one, can add.
        guesses, sure = predictor.drafts(request.num_output_placeholders - 1)
        guesses = self._allowed(request, guesses)
        insist = min(sure, len(guesses)) if self._has_head else len(guesses)
        return DraftOffer(request.num_tokens, [request.all_token_ids[-1], *guesses], insist) if insist else None

    def _allowed(self, request: Any, guesses: list[int]) -> list[int]:
        """The guesses up to the first that the request's mask forbids."""
        if not guesses:
            return []
        if not all(0 <= token < self._token_count for token in guesses):
            raise ValueError("a guess is outside the model's vocabulary")  # It would kill the engine.
        # vLLM keeps one token after the allowed ones, so there must be one to drop.
        return list(self.structured_output_manager.trim_spec_tokens(request, [*guesses, guesses[-1]])[:-1])

    def _predictor_for(self, request: Any) -> Predictor | None:
        """The request's predictor, which has read all of its output so far."""
        predictor = self._predictors.get(request)
        if predictor is not None:
            predictor.extend(request.output_token_ids[predictor.length :])
        return predictor

    def _give_up(self, request: Any) -> None:
        self._predictors.pop(request, None)
        log_fault("predict a request's next tokens")

    @cached_property
    def _vocabulary(self) -> Speller:
        tokenizer = self.structured_output_manager.tokenizer
        return Speller(
            encode=partial(tokenizer.encode, add_special_tokens=False),
            decode=partial(tokenizer.decode, skip_special_tokens=False),
        )


@patch(
    "vllm.v1.engine.core:EngineCore.step_with_batch_queue",
    stage="engine",
    vital=False,
    loss="each step with drafts from the tools may take a millisecond longer",
)
def _skip_pause(step: Function) -> Function:
    """The engine sleeps for a millisecond after a turn of its loop that started no step. After a wait it has work."""

    @wraps(step)
    def step_without_pause(engine: Any) -> tuple[Any, bool]:
        outputs, started_step = step(engine)
        return outputs, started_step or getattr(engine.scheduler, "is_waiting", False)

    return step_without_pause
