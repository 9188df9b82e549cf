"""Nothing that the user docs showed at the last release is lost, and what they tell a person to type exists."""

import pytest

from tests.surface import commands
from tests.surface.facts import key_facts, losses, released
from tests.surface.python_api import describe
from tests.surface.record import LIVE, OFFLINE, shown


@pytest.mark.parametrize("observe", OFFLINE)
def test_nothing_is_lost(observe):
    assert losses(released(observe.__name__), observe()) == []


@pytest.mark.parametrize("observe", LIVE)
def test_nothing_is_lost_on_a_server(observe, server):
    assert losses(released(observe.__name__), observe(server)) == []


def test_the_make_targets_and_benchmarks_that_the_manual_shows_exist():
    assert {"demo", "test"} <= commands.shown_make_targets() <= commands.make_targets()
    assert ("benchmarks.hostile",) in commands.shown_benchmarks()
    assert [command for command in commands.shown_benchmarks() if not commands.takes_its_arguments(*command)] == []


@pytest.mark.parametrize("area", ["commands", "python_api"])
def test_the_manual_still_shows_each_released_name(area):
    assert released(area).keys() - shown(released(area)).keys() == set()


def test_only_what_the_manual_shows_is_recorded():
    kept = ["hermes-xml probe --request", "hermes_xml.parsing.parse(cut) default"]
    others = ["hermes-xml probe --unheard-of", "hermes_xml.parsing.parse(unheard_of) default"]
    assert list(shown(dict.fromkeys(kept + others))) == kept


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
