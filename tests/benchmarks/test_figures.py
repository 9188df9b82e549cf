import math

import pytest

from benchmarks.isolated import isolated
from hermes_xml.cli.bench.figures import Wave, percentile, ratio_interval, summarise, summarise_first_tokens
from hermes_xml.cli.client.completion import Completion
from hermes_xml.cli.client.timing import Stream


def wave(first, gap, tokens):
    arrivals = [(first + gap * index, index + 1) for index in range(tokens)]
    return Wave([Stream(Completion(), list(range(tokens)), arrivals)], valid=1, drafted=4, accepted=3)


def test_only_the_shorter_replys_length_is_compared():
    longer = wave(0.1, 0.010, 21)
    longer.streams[0].arrivals[-1] = (9.0, 21)
    row = summarise([{"unmasked": longer, "masked": wave(0.3, 0.020, 11)}])
    assert row["unmasked"]["tokens_per_second"] == pytest.approx(100)
    assert row["decoding_ratio"]["mean"] == pytest.approx(0.5)
    assert row["ratio"]["mean"] == pytest.approx(0.2 / 0.5)
    assert (row["same_tokens"], row["masked"]["draft_acceptance"]) == (0, 0.75)


def test_first_tokens_are_compared_pair_by_pair():
    times = [(0.1, 0.2), (0.4, 0.2), (0.2, 1.6)]
    pairs = [{"unmasked": wave(off, 0, 1).streams[0], "masked": wave(on, 0, 1).streams[0]} for off, on in times]
    row = summarise_first_tokens(pairs)
    assert (row["unmasked"], row["masked"], row["ratio"]["mean"]) == pytest.approx((200, 200, 2))


def test_a_reply_of_one_chunk_has_no_speed():
    assert summarise([{"unmasked": wave(0.1, 0, 1), "masked": wave(0.1, 0, 1)}])["decoding_ratio"] is None


def test_the_interval_is_students_on_logarithms():
    interval = ratio_interval([math.exp(-0.1), 1, math.exp(0.1)])
    assert math.log(interval["high"]) == pytest.approx(4.303 * 0.1 / math.sqrt(3))
    assert interval["low"] * interval["high"] == pytest.approx(1)


def test_percentiles_are_by_nearest_rank():
    assert [percentile(range(1, 201), share) for share in (0.5, 0.99)] == [100, 198]


def test_a_failed_measurement_keeps_its_earlier_figures():
    def measurement():
        yield {"first": 1}
        raise ValueError("refused")

    assert isolated(measurement, seconds=5) == {"first": 1, "stopped": "ValueError: refused"}
