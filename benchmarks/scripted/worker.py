"""The CPU platform's worker with the scripted model in place of weights."""

import os
from typing import Any

from benchmarks.scripted import PACE_VARIABLE
from benchmarks.scripted.marker import read_script
from benchmarks.scripted.model import Lexicon, ScriptedSource
from hermes_xml.server.cpu.sequence import TokenSource
from hermes_xml.server.cpu.worker import CpuWorker

_UNPACED_STEP_SECONDS = 0.002


class ScriptedWorker(CpuWorker):
    """Unpaced, every draft follows the script. Paced, the last draft of a step misses, as a real head's often does."""

    def load_model(self, **_: Any) -> None:
        self._lexicon = Lexicon(os.path.join(self.config.model_config.model, "tokenizer.json"))
        self._pace = float(os.environ[PACE_VARIABLE])
        self.step_seconds = self._tokens_a_step() / self._pace if self._pace else _UNPACED_STEP_SECONDS

    def _tokens_a_step(self) -> int:
        """What the pace takes for granted. Suffix drafts are no part of it: they have to earn their gain."""
        return 1 if self.drafts_by_suffix else max(1, self.draft_count)

    def open_source(self, prompt: list[int], params: Any) -> TokenSource:
        texts = read_script(self._lexicon.spell(prompt))
        return ScriptedSource(self._lexicon, texts, last_draft_misses=bool(self._pace))
