"""`probe` against a real vLLM with the scripted model.

The probe's own prompts carry no script, so a proxy adds one: that is how a test decides what kind of model answers.
"""

import itertools
import json

import httpx
import pytest

from benchmarks.scripted import load_tokenizer, script
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.probe.health import BOOKING, force_close
from hermes_xml.grammar import render_call
from hermes_xml.protocol.routes import LEVEL_HEADER, PROBE_HEADER
from tests.cli.proxy import forward, listen
from tests.cli.samples import user
from tests.cli.scripts import TYPES, UNMASKED, ask_for_json, cut_streams, with_reply

pytestmark = pytest.mark.long


def obedient(body):
    """A model that makes just the call that it is asked for."""
    is_booking = "book_ferry" in body["messages"][-1]["content"]
    return with_reply(
        body, render_call("book_ferry", BOOKING) if is_booking else render_call("stamp", {"code": "blue"})
    )


def test_a_healthy_server(probe):
    report = probe(edit=obedient)
    assert (report.code, report.json["plugin"], report.json["mask"]["state"]) == (0, True, "on")
    assert (report.json["template"]["state"], report.json["level"]) == ("xml", "form")
    assert report.json["calls"] == {mode: {"passes": 3, "faults": []} for mode in ("whole", "streamed")}
    assert (report.json["forced_close"]["state"], report.json["forced_close"]["valid"]) == ("skipped", None)
    assert "does not reason" in report.json["forced_close"]["evidence"]


def test_only_a_probe_is_told_the_level(server):
    for headers, level in (({PROBE_HEADER: "1"}, "form"), ({}, None)):
        reply = httpx.get(f"{server.url}/v1/models", headers=headers, trust_env=False)
        assert (reply.status_code, reply.headers.get(LEVEL_HEADER)) == (200, level)


def test_right_calls_with_no_mask_are_not_taken_for_a_mask(probe):
    report = probe(edit=lambda body: {**UNMASKED, **obedient(body)})
    assert (report.code, report.json["mask"]["state"]) == (1, "off")
    assert not any(calls["faults"] for calls in report.json["calls"].values())
    assert "needs the mask" in report.json["forced_close"]["evidence"]


def test_a_model_that_could_read_the_code_proves_nothing(probe):
    def reads_the_schema(body):
        body.pop("truncate_prompt_tokens", None)
        if "tool_choice" not in body:
            return obedient(body)
        return with_reply({**UNMASKED, **body}, render_call(body["tools"][0]["function"]["name"], {}))

    report = probe(edit=reads_the_schema)
    assert (report.code, report.json["mask"]["state"]) == (3, "unknown")


def test_the_code_never_reaches_the_model(probe):
    prompts = []

    def note_prompt(body, data):
        if "truncate_prompt_tokens" in body:
            code = body["tools"][0]["function"]["name"].removeprefix("stamp_")
            prompts.append((code, load_tokenizer("small").decode(json.loads(data)["prompt_token_ids"])))
        return data

    probe(edit=lambda body: {**obedient(body), "return_token_ids": True}, deliver=note_prompt)
    assert len(prompts) == 3
    assert all(code not in prompt and "<function=stamp>" in prompt for code, prompt in prompts)


def test_the_mask_shows_even_with_a_model_that_never_calls(probe):
    report = probe(edit=lambda body: with_reply(body, "No."))
    assert (report.code, report.json["mask"]["state"]) == (3, "on")
    report = probe(edit=lambda body: with_reply({**UNMASKED, **body}, "No."))
    assert (report.code, report.json["mask"]["state"]) == (1, "off")


@pytest.mark.parametrize(
    ("level", "model", "state"),
    [(TYPES, obedient, "on"), (UNMASKED, obedient, "off"), (TYPES, lambda body: with_reply(body, "No."), "unknown")],
)
def test_another_parsers_mask_is_found_by_a_value(probe, level, model, state):
    report = probe(edit=lambda body: {**model(body), **level})  # A server that takes any level seems to have no plugin.
    assert (report.json["plugin"], report.json["mask"]["state"]) == (False, state)


def test_a_mask_that_comes_and_goes(probe):
    levels = itertools.cycle([{}, UNMASKED])
    report = probe(edit=lambda body: {**next(levels), **obedient(body)})
    assert (report.code, report.json["mask"]["state"]) == (1, "leaky")


def test_arguments_are_checked_in_each_mode(probe):
    report = probe(edit=obedient, deliver=lambda body, data: data.replace(b"Naples", b"Nables"))
    assert report.code == 3
    assert [fault["kind"] for fault in report.json["calls"]["whole"]["faults"]] == ["other_values"] * 3
    report = probe(edit=obedient, deliver=cut_streams)
    assert (report.code, report.json["calls"]["whole"]["faults"]) == (1, [])
    assert [fault["kind"] for fault in report.json["calls"]["streamed"]["faults"]] == ["broken"] * 3


def test_the_mask_shows_at_a_level_that_forces_values_too(probe):
    report = probe(edit=lambda body: {**TYPES, **obedient(body)})
    assert (report.code, report.json["plugin"], report.json["mask"]["state"]) == (0, True, "on")


@pytest.mark.parametrize(("proxy", "level"), [({}, "form"), ({"headers": ()}, "unknown")])
def test_a_value_that_form_passes_on_is_the_models_slip(probe, proxy, level):
    def miscounts(body):
        if "book_ferry" in body["messages"][-1]["content"]:
            return with_reply(body, render_call("book_ferry", {**BOOKING, "seats": "three"}))
        return obedient(body)

    report = probe(edit=miscounts, **proxy)
    assert (report.json["plugin"], report.json["level"]) == (True, level)
    assert (report.code, report.json["calls"]["whole"]["faults"][0]["kind"]) == (3, "misshapen")


def test_a_template_that_asks_for_json_is_named(probe):
    report = probe(edit=obedient, pages=ask_for_json)
    assert (report.code, report.json["template"]["code"]) == (1, "template_teaches_json")


def test_a_server_that_hides_its_prompts_can_still_be_healthy(probe):
    report = probe(edit=obedient, pages=lambda path, data: b"{}" if "tokenize" in path else data)
    assert (report.code, report.json["template"]["state"]) == (0, "unknown")


STEPS = "".join(f"Step {number}: count [red]\x1b[2J seats.\n" for number in range(9))
BOOKED = render_call("book_ferry", BOOKING)


def reasons(thought, answer, drops=None):
    """A model that reasons about the probe's puzzle. `drops` is a key that gets lost on the way."""

    def edit(body):
        if "chat_template_kwargs" not in body:
            return obedient(body)
        body.pop(drops, None)
        return {**body, "messages": [user(script(f"{thought}</think>\n\n{answer}"))]}

    return edit


def test_it_shows_a_turn_whose_reasoning_the_mask_closed(run, server):
    with listen(forward(server.url, edit=reasons(STEPS, BOOKED))) as (url, _):
        report = run("probe", url)
    rows = {line[:26].strip(): line[27:] for line in report.out.splitlines()}
    assert (report.code, rows["forced close"][:7], rows["which is"]) == (0, "closed:", "valid")
    assert rows["end of the reasoning"].endswith(r"seats.\nStep 2: count [red]\x1b[2J seats.")
    assert rows["then the call"] == f"book_ferry {json.dumps(BOOKING)}"


@pytest.mark.parametrize(
    ("model", "state", "valid"),
    [
        (reasons(STEPS, "Thirteen seats."), "closed", True),
        (reasons(STEPS, render_call("book_train", {})), "closed", False),
        (reasons(STEPS, "And so on. " * 60), "closed", False),
        (reasons(STEPS, BOOKED, drops="thinking_token_budget"), "not_closed", None),
        (reasons(STEPS[:70], "Thirteen seats. " * 20), "skipped", None),
    ],
)
def test_only_the_masks_close_counts_and_what_follows_is_checked(server, model, state, valid):
    with listen(forward(server.url, edit=model)) as (url, _):
        close = force_close(Server(url, 60), {"model": "scripted", "max_tokens": 650})
    assert (close.state, close.valid, bool(close.fault)) == (state, valid, valid is False)
