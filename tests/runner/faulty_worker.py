"""The scripted worker, in an engine whose corrector goes wrong for a request that has one of `FAULTS` as a tool."""

from benchmarks.scripted.worker import ScriptedWorker
from hermes_xml.server.drafts import Correction
from hermes_xml.server.engine import drafts as scheduler
from hermes_xml.server.engine.draft_corrector import Corrector


class FailsToStart(Corrector):
    def __init__(self, *_):
        raise RuntimeError("planted")


class FailsToRead(Corrector):
    def extend(self, tokens):
        if tokens:
            raise RuntimeError("planted")


class GuessesNoToken(Corrector):
    def correction(self, limit):
        return Correction(self.length, ((10**9,),), min_match=0)


FAULTS = {"fails_to_start": FailsToStart, "fails_to_read": FailsToRead, "guesses_no_token": GuessesNoToken}


def _corrector(tokenizer, signatures, prompt_length):
    kind = next((kind for name, kind in FAULTS.items() if name in signatures), Corrector)
    return kind(tokenizer, signatures, prompt_length)


class FaultyWorker(ScriptedWorker):
    """It shares its process with the scheduler."""

    def load_model(self, **settings):
        super().load_model(**settings)
        scheduler.Corrector = _corrector
