"""Nothing that was released is lost. tests/demo holds the demo's report to its record, as it runs the demo anyway."""

import pytest

from tests.surface.facts import key_facts, losses, released
from tests.surface.python_api import describe
from tests.surface.record import LIVE, OFFLINE


@pytest.mark.parametrize("observe", OFFLINE)
def test_nothing_is_lost(observe):
    assert losses(released(observe.__name__), observe()) == []


@pytest.mark.parametrize("observe", LIVE)
def test_nothing_is_lost_on_a_server(observe, server):
    assert losses(released(observe.__name__), observe(server)) == []


@pytest.mark.parametrize(
    ("changed", "is_loss"),
    [
        (lambda text, cut=False, *, level="types": None, False),
        (lambda text, cut=False, more=1, *, level="types", other=2: None, False),
        (lambda text="", cut=False, level="types": None, False),
        (lambda text, cut=False: None, True),
        (lambda source, cut=False, *, level="types": None, True),
        (lambda text, cut=False, *, level="form": None, True),
        (lambda text, more=1, cut=False, *, level="types": None, True),
        (lambda text, *, cut=False, level="types": None, True),
        (lambda text, cut=False, *, level="types", needed: None, True),
    ],
)
def test_an_addition_to_a_signature_passes_and_a_loss_fails(changed, is_loss):
    before = describe("parse", lambda text, cut=False, *, level="types": None)
    assert bool(losses(before, describe("parse", changed))) == is_loss


def test_an_added_key_passes_and_a_lost_or_retyped_one_fails():
    before = key_facts("report", {"calls": [{"name": "a"}]})
    assert losses(before, key_facts("report", {"calls": [{"name": "b", "id": 1}], "ok": True})) == []
    assert losses(before, key_facts("report", {"calls": [{"id": 1}]})) == [
        "report: calls[].name: was ['string'], is gone"
    ]
    assert losses(before, key_facts("report", {"calls": [{"name": 1}]}))
