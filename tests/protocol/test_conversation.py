import json

import pytest

from hermes_xml.parsing.refusals import cut_ending
from hermes_xml.protocol.chat_template import ChatTemplate, taught_format, template_faults
from hermes_xml.protocol.rewrites.target import Unsupported
from tests.protocol.prompts import check_the_prefix_holds, rewritten
from tests.protocol.samples import (
    FUSSY_TEMPLATE,
    GROWING_CONVERSATION,
    PLAIN_TEMPLATE,
    result,
    say,
    tide_call,
)

FUSSY, PLAIN = ChatTemplate(FUSSY_TEMPLATE), ChatTemplate(PLAIN_TEMPLATE)


def test_what_a_template_takes_is_left_alone():
    messages = [message for added in GROWING_CONVERSATION for message in added] + [say("developer", "Be brief.")]
    assert rewritten(messages, PLAIN) == messages
    ordinary = [say("system", "Be brief."), say("user", "When?"), tide_call(), result("06:10")]
    assert rewritten(ordinary, FUSSY) == ordinary


def test_a_rewritten_prompt_keeps_its_prefix():
    check_the_prefix_holds(FUSSY)


def test_developer_messages_are_rewritten_like_system_ones():
    def with_role(role):
        messages = [say(role, "A"), say(role, "B"), say("user", "When?"), say(role, "C")]
        return rewritten(messages, FUSSY)

    assert with_role("developer") == with_role("system")
    assert [message["role"] for message in with_role("developer")] == ["system", "user", "user"]


SENT = '{"port": "El'
ENDED = SENT + cut_ending(SENT, None)


@pytest.mark.parametrize("arguments", [SENT, ENDED, json.dumps(json.loads(ENDED + '"}')), "[1]", ""])
def test_a_cut_call_in_the_history_has_no_arguments(arguments):
    assert rewritten([tide_call(arguments)], PLAIN) == [tide_call("{}")]


def test_a_template_that_fails_on_everything_gets_no_rewrites():
    assert ChatTemplate("{{ raise_exception('no') }}").unsupported == Unsupported()


@pytest.mark.parametrize(
    ("shown", "name"),
    [
        ('<tool_call>\n{"name": NAME, "arguments": ARGUMENTS}\n</tool_call>', "JSON"),
        ("<tool_call>{NAME}<arg_key>{KEY}</arg_key>", "GLM"),
        ("<seed:tool_call>\n<function=NAME>\n<parameter=KEY>", "Seed-OSS"),
        ('<invoke name="NAME">', "<invoke>"),
    ],
)
def test_another_format_is_named_with_a_remedy(shown, name):
    assert name in taught_format(shown)
    fault, *_ = template_faults(ChatTemplate("{{ tools | tojson }}" + shown), {})
    assert name in fault.message
    assert "--chat-template" in fault.message


def test_a_template_may_choose_its_format_by_an_option():
    template = ChatTemplate("{% if as_json %}{'name': N, 'arguments': A}{% endif %}" + PLAIN_TEMPLATE)
    assert list(template_faults(template, {})) == []
    assert [fault.code for fault in template_faults(template, {"as_json": True})] == ["template_teaches_json"]
