"""The measure of what is read again gives the right figure, and shows a lost prefix on a real server."""

import json

from benchmarks.scripted import MODEL
from hermes_xml.protocol.routes import CHAT
from tests.agents.rereading import Row, prompts_for, report, share_read_again, tokens_read_again


def test_a_prompt_is_read_again_from_its_first_token_that_differs():
    prompts = [[1, 2, 3], [1, 2, 3, 4, 5], [1, 9, 3, 4, 5, 6], [1, 9]]
    assert tokens_read_again(prompts) == [0, 4, 4]
    assert share_read_again(prompts) == 8 / 14
    assert list(report([Row("a", True, 1, 0.5, "refused")]))[-1] == "| a | yes | 1 | 50.00% | refused |"


def test_a_changed_system_message_shows(agents_server):
    def request(system, *later):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": "Go on. " * 200}, *later]
        return CHAT, json.dumps({"model": MODEL, "messages": messages, "max_tokens": 1})

    later = {"role": "assistant", "content": "Done."}, {"role": "user", "content": "Again."}
    kept = prompts_for(agents_server, [request("It is noon."), request("It is noon.", *later)])
    changed = prompts_for(agents_server, [request("It is noon."), request("It is one.", *later)])
    assert share_read_again(kept) < 0.01 and share_read_again(changed) > 0.9


def test_a_refusal_gives_no_prompts(agents_server):
    assert prompts_for(agents_server, [(CHAT, json.dumps({"model": "absent", "messages": []}))]) is None
