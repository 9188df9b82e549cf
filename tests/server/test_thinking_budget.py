"""When the engine takes a request's reasoning to have ended."""

import pytest

from hermes_xml.server.thinking_budget.engine import ReasoningEnd

OPEN, CLOSE = [1, 2], [3, 4]


@pytest.mark.parametrize(
    ("is_open", "output", "ends_after"),
    [
        (True, [9] * 8 + [*CLOSE, *OPEN, 9], 10),
        (True, [3, 9, 4, 9, 9, 9, 9, 9], None),
        (False, [9, *OPEN, 9, 9, 9, 9, *CLOSE, 9], 9),
        (False, [9] * 6 + [*OPEN, 9], 6),
    ],
)
def test_the_end_is_found_as_the_output_grows_and_stays_found(is_open, output, ends_after):
    end = ReasoningEnd(OPEN, CLOSE, is_open)
    lengths = range(len(output) + 1)
    past = [length for length in lengths if end.is_in(output[:length])]
    assert past == ([] if ends_after is None else list(lengths[ends_after:]))
