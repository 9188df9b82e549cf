"""In the engine: follow each request that has tools, and send its correction to the worker with each step."""

from functools import cached_property, partial
from weakref import WeakKeyDictionary

from vllm.config import SpeculativeConfig
from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.request import Request
from vllm.v1.worker.gpu.spec_decode.mtp.config import MTPSpeculatorConfig
from vllm.v1.worker.gpu.spec_decode.suffix.config import SuffixSpeculatorConfig

from hermes_xml.server.drafts import Correction, attach_corrections
from hermes_xml.server.engine.draft_corrector import Corrector, PieceTokenizer
from hermes_xml.server.instructions import instructions_of
from hermes_xml.server.log import log_drafts_fault


class CorrectingScheduler(AsyncScheduler):  # type: ignore[misc]
    """It schedules exactly as vLLM's own does."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__(*args, **kwargs)
        self._correctors: WeakKeyDictionary[Request, Corrector] = WeakKeyDictionary()
        self._vocab_size: int = self.vllm_config.model_config.get_vocab_size()

    def add_request(self, request: Request) -> None:
        super().add_request(request)
        try:
            if signatures := instructions_of(request.sampling_params).signatures:
                self._correctors[request] = Corrector(self._tokenizer, signatures, request.num_prompt_tokens)
        except Exception:
            log_drafts_fault("read a request's signatures")

    def schedule(self, *args: object, **kwargs: object) -> object:
        output = super().schedule(*args, **kwargs)
        corrections = {name: self._correction(self.requests[name]) for name in output.scheduled_spec_decode_tokens}
        attach_corrections(output, {name: each for name, each in corrections.items() if each})
        return output

    def _correction(self, request: Request) -> Correction | None:
        corrector = self._correctors.get(request)
        if corrector is None:
            return None
        try:
            corrector.extend(request.all_token_ids[corrector.length :])
            # The placeholders stand for the most tokens that the steps in flight, and this one, can add.
            correction = corrector.correction(request.num_output_placeholders - 1)
            if correction and any(token >= self._vocab_size for each in correction.continuations for token in each):
                raise ValueError("a token is outside the model's vocabulary")  # It would kill the engine.
        except Exception:
            del self._correctors[request]
            log_drafts_fault("follow a request's markup")
            return None
        return correction

    @cached_property
    def _tokenizer(self) -> PieceTokenizer:
        tokenizer = self.structured_output_manager.tokenizer
        return PieceTokenizer(
            encode=partial(tokenizer.encode, add_special_tokens=False),
            decode=partial(tokenizer.decode, skip_special_tokens=False),
        )


# Our speculative methods, as vLLM's configuration sees them. Each is one of vLLM's own, with all of its options.
class SuffixConfig(SuffixSpeculatorConfig):  # type: ignore[misc]
    speculator_class = "hermes_xml.server.worker.drafts.SuffixSpeculator"

    @classmethod
    def configure(cls, spec: SpeculativeConfig) -> None:
        if spec.num_speculative_tokens is None:  # vLLM's default of 8 costs a hybrid model 8 more states a request.
            raise ValueError('the method hermes_xml needs "num_speculative_tokens", such as 3')
        super().configure(spec)


class MtpConfig(MTPSpeculatorConfig):  # type: ignore[misc]
    speculator_class = "hermes_xml.server.worker.drafts.MTPSpeculator"
