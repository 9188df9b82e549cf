"""Which `</think>` ends the reasoning, in the parser and in the mask, and what becomes of a second."""

import pytest

from hermes_xml.grammar.format.markup import THINK_QUOTES
from tests.grammar.masks import Masked
from tests.grammar.test_turns import BAD, CALL, MEANT, TIDES
from tests.parsing.reading import calls, codes, read

QUOTED = [f"{opening}</think>{closing}" for opening, closing in THINK_QUOTES] + ["``</think>``"]
IN_VALUE = CALL[: CALL.index("Skarn")]


@pytest.mark.parametrize("quoted", QUOTED)
def test_a_quoted_closer_is_text(quoted):
    reasoning = f"What does {quoted} do?\n{CALL.replace('Skarn', quoted)}\nNo.\n"
    reply = read(f"{reasoning}</think>\n\n{CALL}", [TIDES], reasoning="open")
    assert (reply.reasoning, reply.content, calls(reply), reply.problems) == (reasoning, "", MEANT, [])
    assert Masked(TIDES, reasoning="open", required=True).takes(f"{reasoning}</think>\n\n{CALL}")


@pytest.mark.parametrize("span", ["`<think>why</think>`", "`a </think> b`", "`x` or `s.find(</think>, 3)`"])
def test_a_closer_anywhere_in_a_code_span_is_text(span):
    text = f"What does {span} do?\n{CALL}\nNo.\n</think>\n\nIt ends."
    reply = read(text, [TIDES], reasoning="open")
    assert (reply.content, reply.calls, reply.problems) == ("It ends.", [], [])
    masked = Masked(TIDES, reasoning="open", needs_answer=True)
    assert masked.takes(text) and not masked.takes(text.replace(CALL, BAD))


@pytest.mark.parametrize(
    "reasoning", ["", "`\n", "```\nx\n", '"\n', "> ", "    ", IN_VALUE, "THOfunction=tides>\n<parameter=harbour>\n"]
)
def test_a_closer_that_starts_a_line_always_ends_the_reasoning(reasoning):
    masked = Masked(TIDES, reasoning="open", needs_answer=True)
    text = f"{reasoning}\n</think>`a`"
    assert read(text, [TIDES], reasoning="open").content == "`a`"
    assert masked.takes(f"{text}\n{CALL}") and not masked.takes(f"{text}\n{BAD}")


@pytest.mark.parametrize("reasoning", ["Run `ls`", "Run `", 'Say "', "f(", "Hm..."])
def test_a_closer_that_a_budget_forces_after_a_quote_ends_the_reasoning(reasoning):
    reply = read(f"{reasoning}</think>\n\nDone.", [TIDES], reasoning="open")
    assert (reply.reasoning, reply.content) == (reasoning, "Done.")


@pytest.mark.parametrize("tools", [[TIDES], None])
@pytest.mark.parametrize(
    ("answer", "content"),
    [("</think>\n\nA", "A"), ("A\n</think> \r\n\nB", "A\n\nB"), ("A\n</think>", "A\n")],
)
def test_a_second_closer_on_a_line_of_its_own_is_dropped(answer, content, tools):
    reply = read(f"Hm.\n</think>\n\n{answer}", tools, reasoning="open")
    assert (reply.content, codes(reply)) == (content, ["extra_tag"])


@pytest.mark.parametrize("lead", ["</think>\n\n", "Now.\n</think>", "Now.\n</think>\n</think>\n"])
def test_a_call_may_follow_a_second_closer(lead):
    text = f"Hm.\n</think>\n\n{lead}{CALL}"
    reply = read(text, [TIDES], reasoning="open")
    assert (calls(reply), set(codes(reply))) == (MEANT, {"extra_tag"}) and "think" not in reply.content
    masked = Masked(TIDES, reasoning="open", needs_answer=True)
    assert masked.takes(text) and not masked.takes("Hm.\n</think>\n\n</think>\n")


@pytest.mark.parametrize(
    "answer", ["A </think>", "</think> ends it.", "```\n</think>\n```", "So:\n\n    </think>", "<think>\na\n</think>"]
)
def test_any_other_stays(answer):
    reply = read(f"Hm.\n</think>\n\n{answer}", [TIDES], reasoning="open")
    assert (reply.content, reply.problems) == (answer, [])


def test_a_first_closer_stays_where_no_reasoning_was_opened():
    assert read("A\n</think>\nB", [TIDES], reasoning="optional").content == "A\n</think>\nB"
