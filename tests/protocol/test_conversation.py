import json

import pytest

from hermes_xml.parsing.cut_ending import cut_ending
from hermes_xml.protocol.chat_template import ChatTemplate
from hermes_xml.protocol.conversation import Unsupported, rewrite_conversation
from hermes_xml.protocol.template_check import taught_format, template_faults
from tests.protocol.prompts import check_the_prefix_holds
from tests.protocol.samples import (
    FUSSY_TEMPLATE,
    GROWING_CONVERSATION,
    PLAIN_TEMPLATE,
    REFERENCE,
    result,
    say,
    tide_call,
)

FUSSY, PLAIN = ChatTemplate(FUSSY_TEMPLATE), ChatTemplate(PLAIN_TEMPLATE)


def test_what_a_template_takes_is_left_alone():
    messages = [message for added in GROWING_CONVERSATION for message in added] + [say("developer", "Be brief.")]
    assert rewrite_conversation(messages, PLAIN.unsupported) == messages
    ordinary = [say("system", "Be brief."), say("user", "When?"), tide_call(), result("06:10")]
    assert rewrite_conversation(ordinary, FUSSY.unsupported) == ordinary


def test_a_mended_prompt_keeps_its_prefix():
    check_the_prefix_holds(FUSSY)


def test_developer_messages_are_mended_like_system_ones():
    def rewritten(role):
        messages = [say(role, "A"), say(role, "B"), say("user", "When?"), say(role, "C")]
        return rewrite_conversation(messages, FUSSY.unsupported)

    assert rewritten("developer") == rewritten("system")
    assert [message["role"] for message in rewritten("developer")] == ["system", "user", "user"]


def test_parts_that_come_as_an_iterator_are_all_kept():
    parts = [REFERENCE, {"type": "text", "text": "Found."}]
    (message,) = rewrite_conversation([result(iter(parts))], FUSSY.unsupported)
    assert [part["text"] for part in message["content"]] == ["The tool tide is now available.", "Found."]


SENT = '{"port": "El'
ENDED = SENT + cut_ending(SENT, None)


@pytest.mark.parametrize("arguments", [SENT, ENDED, json.dumps(json.loads(ENDED + '"}')), "[1]", ""])
def test_a_cut_call_in_the_history_has_no_arguments(arguments):
    assert rewrite_conversation([tide_call(arguments)], Unsupported()) == [tide_call("{}")]


def test_a_template_that_fails_on_everything_gets_no_mends():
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
