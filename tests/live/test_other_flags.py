"""Servers that keep their old flags, or change our defaults. Each start is slow, so each server changes several."""

import json
from unittest.mock import ANY

import pytest

from benchmarks.scripted import THREE_DRAFTS
from benchmarks.versions import vllm_before
from hermes_xml.cli.launch import CHAT_TEMPLATE
from hermes_xml.protocol.refused_call import REFUSED_NAME
from tests.live.clients import ROUTES, ask, lines_with
from tests.live.scenarios import DRIFTED, NO_THINKING, SLIPS, level
from tests.samples import CLOCK_CALL, GOOD, GOOD_CALL, call
from tests.servers import forked_server

pytestmark = pytest.mark.long

WRONG_TYPE = SLIPS["type"].text
THINKING = {"chat_template_kwargs": {"enable_thinking": True}}

streamed_and_not = pytest.mark.parametrize("stream", [False, True])


class TestBesideQwen3:
    """With drafts, thinking off by default, the guidance backend, and each of our variables set."""

    @pytest.fixture(scope="class")
    @staticmethod
    def server():
        flags = (
            *THREE_DRAFTS,
            *("--reasoning-parser", "qwen3"),
            *("--default-chat-template-kwargs", '{"enable_thinking": false}'),
            *("--structured-outputs-config", '{"backend": "guidance", "disable_any_whitespace": true}'),
        )
        env = {"CONSTRAIN": "schema", "MAX_CALLS": "2", "WHOLE_CALLS": "0", "LOG_VALUES": "1"}
        with forked_server(*flags, env={f"HERMES_XML_{name}": value for name, value in env.items()}) as running:
            yield running

    def test_other_requests_keep_their_backend(self, server):
        """First, as vLLM up to 0.34 keeps the backend of its first request."""
        # xgrammar refuses multipleOf, so only guidance can answer this.
        schema = {"name": "even", "schema": {"type": "integer", "multipleOf": 2}}
        got = ask(server, ["x", "4"], tools=None, response_format={"type": "json_schema", "json_schema": schema})
        assert json.loads(got.content) == 4
        assert ask(server, [WRONG_TYPE, GOOD]).calls == [GOOD_CALL]

    def test_a_response_format_beside_tools_obeys_disable_any_whitespace(self, server):
        got = ask(server, ['{"a":  1}', '{"a":1}'], response_format={"type": "json_object"})
        assert got.content == '{"a":1}'

    @streamed_and_not
    def test_the_default_closes_the_reasoning(self, server, stream):
        got = ask(server, ["No.", WRONG_TYPE, GOOD], stream=stream, choice="required")
        assert (got.reasoning, got.content, got.calls) == ("", "", [GOOD_CALL])

    @streamed_and_not
    @pytest.mark.parametrize("lead", ["Hm.\n", "Hm.</think>", "Hmm.</think>", "Hmmm.</think>", "Hmmmm.</think>"])
    def test_a_request_can_open_it_and_the_mask_has_no_gap(self, server, stream, lead):
        got = ask(server, [lead + WRONG_TYPE, lead + GOOD], stream=stream, **THINKING)
        assert (got.reasoning.strip(), got.calls) == (lead.strip().removesuffix("</think>"), [GOOD_CALL])

    @streamed_and_not
    def test_a_request_with_no_tools_is_left_to_vllm(self, server, stream):
        got = ask(server, ["Hm.</think>Six."], stream=stream, tools=None, **THINKING)
        assert got.content == "Six."
        # 0.20's qwen3 drops the reasoning that comes in one step with its closer.
        assert "Hm.".startswith(got.reasoning) if vllm_before("0.33") else got.reasoning == "Hm."

    def test_the_servers_level_holds_unless_the_request_sets_one(self, server):
        text, as_written, *_ = SLIPS["name"]
        assert ask(server, [text, GOOD]).calls == [GOOD_CALL]
        assert ask(server, [text, GOOD], **level("types")).calls == [as_written]

    def test_the_call_past_the_cap_is_refused_and_ends_the_turn(self, server):
        got = ask(server, ["\n".join([GOOD, call("clock"), GOOD, GOOD])])
        assert got.calls == [GOOD_CALL, CLOCK_CALL, (REFUSED_NAME, ANY)] and "surplus_call" in got.problems

    @pytest.mark.parametrize("route", ROUTES)
    def test_a_cut_call_that_streams_is_not_json(self, server, route):
        got = ask(server, [call("tide", port="Ely" * 99)], route, stream=True, limit=60)
        is_held_in_reasoning = route == "responses" and vllm_before("0.22")  # which ignores the template's options
        assert (got.calls, got.cut) == ([(REFUSED_NAME, ANY) if is_held_in_reasoning else ("tide", None)], True)

    def test_values_reach_the_log_escaped(self, server):
        ask(server, [call("tide", port="Ely", days="\x1b[2Jsecret")], **level("off"))
        assert r"\u001b[2Jsecret" in server.log_path.read_text()

    def test_the_wanted_token_is_given_as_values_are(self, server):
        got = ask(server, [WRONG_TYPE, GOOD])
        assert got.raw.choices[0].message.hermes_xml_problems[0]["wanted"] == "t"
        assert '"wanted": "t"' in lines_with(server, got.raw.id)[0]


class TestWithNoReasoningParser:
    """With two data-parallel engines, and a template that a request may replace."""

    @pytest.fixture(scope="class")
    @staticmethod
    def server():
        flags = ("--reasoning-parser", "", "--trust-request-chat-template", "--data-parallel-size", "2")
        with forked_server(*flags, "--api-server-count", "1") as running:
            yield running

    @streamed_and_not
    @pytest.mark.parametrize("route", ROUTES)
    def test_reasoning_stays_in_the_content_and_a_draft_is_no_call(self, server, route, stream):
        lead = f"Hm.\n{call('clock')}\nNo.\n</think>\n\n"
        got = ask(server, [lead + DRIFTED, lead + GOOD], route, stream)
        assert (got.reasoning, got.content.strip(), got.calls) == ("", lead.strip(), [GOOD_CALL])
        assert got.problems == ["steered_markup"]

    @streamed_and_not
    def test_a_template_that_always_closes_the_reasoning(self, server, stream):
        template = CHAT_TEMPLATE.read_text().replace("enable_thinking is defined and enable_thinking is false", "true")
        got = ask(server, ["No.", GOOD], stream=stream, choice="required", chat_template=template, **THINKING)
        assert (got.content, got.calls) == ("", [GOOD_CALL])

    @pytest.mark.parametrize("rank", ["0", "1"])
    def test_each_engine_masks(self, server, rank):
        got = ask(server, [DRIFTED, GOOD], headers={"X-data-parallel-rank": rank}, **NO_THINKING)
        assert (got.calls, got.problems) == ([GOOD_CALL], ["steered_markup"])
