"""Drafts from the tools on vLLM's real runner: the quick checks. `test_drafts_exact` has the long ones."""

import random

import torch

from hermes_xml.server.drafts.offer import DraftOffer
from tests.runner.drafting import needs_drafts, passes
from tests.runner.turns import calls_of, demo_turn, send, tokens_of

pytestmark = needs_drafts


def test_a_real_model_writes_the_same_call_in_under_half_the_passes(small_server):
    prompt = "Start a timer for twelve minutes."
    drafted, plain = (send(small_server, demo_turn(prompt, hermes_xml_drafts=on)) for on in (1, 0))
    assert calls_of(drafted) == [("start_timer", {"minutes": 12})]
    assert tokens_of(drafted) == tokens_of(plain)
    assert passes(drafted) < 0.45 * passes(plain)


def test_an_offer_is_aligned_with_the_tokens_that_came_since():
    offer, own = DraftOffer(length=10, tokens=[1, 2, 3, 4, 5, 6], insist=5), [0, 0, 0]
    assert offer.choose(10, 1, own) == [2, 3, 4]
    assert offer.choose(13, 4, own) == [5, 6, 6]
    assert offer.choose(13, 9, own) == own
    assert offer.choose(15, 6, own) == own


def test_a_head_keeps_its_drafts_unless_it_misses_a_sure_token():
    offer = DraftOffer(length=10, tokens=[1, 2, 3, 4], insist=2)
    assert offer.choose(10, 1, [2, 3, 9]) == [2, 3, 9]
    assert offer.choose(10, 1, [2, 9, 9]) == [2, 3, 4]


def test_the_device_chooses_as_the_plain_rule_does():
    from hermes_xml.server.drafts.device import choose, tabulate

    chance = random.Random(0)

    def tokens(count):
        return [chance.randrange(2) for _ in range(count)]

    for width in (1, 3, 5):
        sizes = [chance.randint(1, 2 * width + 1) for _ in range(300)]
        offers = [DraftOffer(10, tokens(1 + size), chance.randint(1, size)) for size in sizes]
        lengths = [chance.randint(9, 12 + 2 * width) for _ in offers]
        last_tokens, own = tokens(len(offers)), [tokens(width) for _ in offers]
        expected = list(map(DraftOffer.choose, offers, lengths, last_tokens, own))
        assert expected != own
        assert choose(*map(torch.tensor, (tabulate(offers, width), lengths, last_tokens, own))).tolist() == expected
