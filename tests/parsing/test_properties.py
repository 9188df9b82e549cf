"""The parser's promises, on generated samples."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from hermes_xml.grammar import read_tools, render_call
from hermes_xml.parsing import parse
from tests.grammar.masks import with_schema
from tests.grammar.samples import seeded, valid_calls
from tests.parsing.drift import drifted
from tests.parsing.reading import calls, codes, gist, read, stream
from tests.parsing.soup import FILE, SOUP

PLAIN = st.text("ab é/.\n\"'{", min_size=1, max_size=8)
ARGUMENTS = st.fixed_dictionaries(
    {"path": PLAIN},
    optional={"body": PLAIN, "count": st.integers(), "tags": st.lists(PLAIN | st.booleans() | st.none(), max_size=3)},
)


@seeded(500)
@given(
    pieces=st.lists(st.sampled_from(SOUP), max_size=25),
    cut=st.booleans(),
    reasoning=st.sampled_from(["open", "closed", "optional"]),
)
def test_any_split_of_any_text_gives_the_same(pieces, cut, reasoning):
    text = "".join(pieces)
    reply = read(text, [FILE], cut, reasoning=reasoning)
    assert gist(stream(pieces, read_tools([FILE]), cut, reasoning=reasoning)) == gist(reply)
    if reasoning == "closed" and not reply.calls and not {"cut_call", "extra_tag"} & set(codes(reply)):
        assert reply.content == text, "nothing is lost"


@seeded(60)
@given(sample=valid_calls())
def test_no_prefix_runs_with_less(sample):
    schema, arguments = sample
    toolset, text = read_tools([with_schema(schema)]), render_call("t", arguments)
    for length in range(len(text)):
        reply = stream([text[:length]], toolset, cut=True)
        assert calls(reply) == [("t", arguments)] * (length >= len(text) - len("\n</tool_call>"))
        assert reply.content == ""


@seeded(100)
@given(data=st.data(), arguments=ARGUMENTS)
def test_no_prefix_of_drift_runs_with_less(data, arguments):
    toolset, text = read_tools([FILE]), data.draw(drifted("save", arguments))
    for length in range(len(text)):
        assert calls(parse(text[:length], toolset, cut=True)) in ([], [("save", arguments)])


def test_drift_mostly_gives_the_call_and_otherwise_a_failure():
    outcomes = Counter()

    @seeded(500)
    @given(data=st.data(), arguments=ARGUMENTS)
    def read_drift(data, arguments):
        text = data.draw(drifted("save", arguments))
        reply = read(text, [FILE])
        outcome = reply.calls[0].outcome if reply.calls else "lost"
        outcomes[outcome] += 1
        if outcome == "clean":  # two slips may add up to another well-formed call
            assert text == render_call(*calls(reply)[0])
        elif outcome == "lost":
            assert {"cut_call", "unreadable_call", "doubtful_call"} & set(codes(reply))
        else:
            assert calls(reply) == [("save", arguments)]

    read_drift()
    assert outcomes["repaired"] > 0.85 * outcomes.total(), outcomes
