"""The scripted worker, in an engine whose predictor goes wrong for a request that has one of `FAULTS` as a tool."""

from benchmarks.scripted.worker import ScriptedWorker
from hermes_xml.server.drafts import scheduler
from hermes_xml.server.drafts.predictor import Drafts, Predictor


class FailsToStart(Predictor):
    def __init__(self, *_):
        raise RuntimeError("planted")


class FailsToRead(Predictor):
    def extend(self, tokens):
        if self.length > 5:
            raise RuntimeError("planted")
        super().extend(tokens)


class GuessesNoToken(Predictor):
    def drafts(self, limit):
        return Drafts([10**9])


FAULTS = {"fails_to_start": FailsToStart, "fails_to_read": FailsToRead, "guesses_no_token": GuessesNoToken}


def _predictor(vocabulary, outline, prompt):
    kind = next((kind for name, kind in FAULTS.items() if name in outline), Predictor)
    return kind(vocabulary, outline, prompt)


class FaultyWorker(ScriptedWorker):
    """It shares its process with the scheduler."""

    def load_model(self, **settings):
        super().load_model(**settings)
        scheduler.Predictor = _predictor
