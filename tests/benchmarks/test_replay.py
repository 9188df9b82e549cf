from benchmarks.replay import count_passes, count_passes_behind, expected_steps
from hermes_xml.server.drafts.predictor import Drafts

OUTPUT = list(range(17))


class Counting:
    """It guesses that the output counts on, and is worth waiting for once it has seen `start` tokens."""

    def __init__(self, start=0):
        self.start, self.length = start, 0

    @property
    def worth_waiting(self):
        return self.length >= self.start

    def extend(self, tokens):
        self.length += len(tokens)

    def drafts(self, limit):
        return Drafts(list(range(self.length, self.length + limit)))


def test_right_drafts_give_four_tokens_a_pass_after_the_first():
    assert count_passes(Counting(), OUTPUT) == count_passes_behind(Counting(), OUTPUT) == 5


def test_wrong_drafts_give_nothing():
    wrong = [99] * 17
    assert count_passes(Counting(), wrong) == count_passes_behind(Counting(), wrong) == 17


def test_a_pass_that_was_not_waited_for_is_followed_by_one_with_no_drafts():
    assert count_passes(Counting(start=1), OUTPUT) == 6


def test_sure_drafts_save_forward_passes():
    assert expected_steps([0] * 8, acceptance=0) == 8
    assert expected_steps([0] * 8, acceptance=1) == 2
    assert expected_steps([2, 1, 0, 0], acceptance=0) == 2
