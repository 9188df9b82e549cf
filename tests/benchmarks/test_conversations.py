import gzip
import json

import pytest

from benchmarks.conversations import read_conversations
from hermes_xml.cli.errors import CommandError

CALL = "<tool_call>\n<function=tide>\n<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>"


def calling(arguments):
    return {"role": "assistant", "tool_calls": [{"function": {"name": "tide", "arguments": arguments}}]}


def line(*messages):
    return json.dumps({"messages": messages}, ensure_ascii=False).encode()


GOOD = line(
    {"role": "user", "content": "One\N{LINE SEPARATOR}line"},
    {**calling('{"days": 2}'), "reasoning_content": "Hm.", "content": [{"type": "text", "text": "Wait."}]},
    calling({"days": 2}),
    {"role": "assistant", "content": None, "raw": "So</think>", "raw_starts_in_reasoning": True},
)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_replies_are_written_as_the_model_wrote_them(tmp_path, pack):
    path = tmp_path / "turns"
    path.write_bytes(pack(b"\xef\xbb\xbf" + GOOD + b"\r\n\n  \n" + GOOD))
    first, second = read_conversations(path)
    assert first.replies == [(1, f"Hm.\n</think>\n\nWait.\n\n{CALL}", True), (2, CALL, False), (3, "So</think>", True)]
    assert second.where == f"{path}, line 4"


def test_reasoning_that_the_server_left_in_the_content_is_reasoning_even_with_no_end(tmp_path):
    path = tmp_path / "turns"
    ended = {**calling({"days": 2}), "content": "Hm.\n</think>\n\nWait.\n\n"}
    path.write_bytes(line({"role": "assistant", "content": "Hm. Hm."}, ended))
    (conversation,) = read_conversations(path)
    assert conversation.replies == [(0, "Hm. Hm.", True), (1, f"Hm.\n</think>\n\nWait.\n\n{CALL}", True)]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"messages": [}', "column 15: not JSON"),
        (b"[]", "each line must be an object"),
        (b"\xff", "utf-8"),
        (b"{}", '"messages" must be a list'),
        (b'{"messages": [], "tools": [1]}', 'each item of "tools"'),
        (b'{"messages": [{"role": "user", "content": "\\ud800"}]}', "surrogate"),
        (line({"role": "user"}, {"content": "Hi"}), r'messages\[1\]: "role" must be a string'),
        (line({"role": "user", "content": 3}), '"content"'),
        (line(calling("{")), "the arguments of tide are not JSON"),
        (line(calling("[1]")), "the arguments of tide must be an object"),
    ],
)
def test_an_error_names_the_line_and_the_cause(tmp_path, bad, cause):
    path = tmp_path / "turns.jsonl"
    path.write_bytes(GOOD + b"\n\n" + bad)
    with pytest.raises(CommandError, match=f"line 3.*{cause}"):
        read_conversations(path)


@pytest.mark.parametrize(
    ("data", "cause"),
    [(None, "No such file"), (b"\n", "no assistant message"), (gzip.compress(GOOD, mtime=0)[:40], "ended")],
)
def test_a_file_with_nothing_to_read_is_refused(tmp_path, data, cause):
    path = tmp_path / "turns.jsonl"
    if data:
        path.write_bytes(data)
    with pytest.raises(CommandError, match=cause):
        read_conversations(path)
