import pytest

from hermes_xml.protocol.repeats import call_key, next_in_cycle

LS = '{"command": "ls", "all": true}'


def turn(*calls):
    """Each call is (id, arguments, result). The results come back in reverse."""
    made = [{"id": id_, "function": {"name": "bash", "arguments": arguments}} for id_, arguments, _ in calls]
    results = [{"role": "tool", "tool_call_id": id_, "content": result} for id_, _, result in calls if result]
    return [{"role": "assistant", "tool_calls": made}, *reversed(results)]


@pytest.mark.parametrize(
    ("messages", "repeats"),
    [
        (turn(("a", LS, "x")) + turn(("b", {"all": True, "command": "ls"}, "x")), True),
        (turn(("a", LS, "x")) * 2, True),
        (turn(("a", "{}", "y"), ("b", LS, "x")) + turn(("a", LS, "x")), True),
        (turn(("a", LS, "x")), False),
        (turn(("a", LS, "x")) + turn(("a", LS, "y")), False),
        (turn(("a", LS, "x")) + turn(("b", LS.replace("true", "1"), "x")), False),
        (turn(("a", LS, "x")) + turn(("b", "{", "x")) + turn(("c", LS, "x")), False),
        (turn(("a", LS, None)) * 2, False),
    ],
)
def test_the_last_two_calls_and_their_results_must_be_the_same(messages, repeats):
    assert next_in_cycle(messages) == ({call_key("bash", LS)} if repeats else set())


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ("abab", "a"),
        ("xabcabc", "a"),
        ("abcdabcd", "a"),
        ("baabaa", "ab"),
        ("abcdeabcde", ""),
        ("aba", ""),
        ("abaB", ""),
    ],
)
def test_a_cycle_has_up_to_four_calls(history, expected):
    """A capital is the same call with another result."""
    messages = [message for name in history for message in turn(("id", f'"{name.lower()}"', name))]
    assert next_in_cycle(messages) == {call_key("bash", f'"{name}"') for name in expected}
