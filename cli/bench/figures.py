"""From timed streams to figures."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from hermes_xml.cli.client.timing import Stream
from hermes_xml.cli.json_types import Json

MODES = ("unmasked", "masked")

# Student's t for a two-sided 95% interval, by degrees of freedom from 1.
_T_95 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)


@dataclass(frozen=True)
class Wave:
    """Equal requests that were sent at once, all in one mode."""

    streams: list[Stream]
    valid: int
    drafted: float
    accepted: float


Pair = dict[str, Wave]
"""A wave in each mode, one straight after the other."""


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[max(0, math.ceil(share * len(values)) - 1)]


def ratio_interval(ratios: Sequence[float]) -> Json | None:
    """The geometric mean with its 95% confidence interval, which one ratio cannot give."""
    if not ratios:
        return None
    logs, freedom = [math.log(ratio) for ratio in ratios], len(ratios) - 1
    mean = statistics.fmean(logs)
    if not freedom:
        return {"mean": math.exp(mean), "low": None, "high": None}
    t = _T_95[freedom - 1] if freedom <= len(_T_95) else 1.96 + 2.4 / freedom + 3 / freedom**2
    margin = t * statistics.stdev(logs) / math.sqrt(len(logs))
    return {"mean": math.exp(mean), "low": math.exp(mean - margin), "high": math.exp(mean + margin)}


def speeds(pair: Pair, from_request: bool) -> dict[str, float] | None:
    """Each mode's tokens a second for one request. Of two matched replies only the shorter's length is counted."""
    twins = zip(*(pair[mode].streams for mode in MODES), strict=True)
    limits = [min(len(stream.tokens) for stream in twin) for twin in twins]
    result = {}
    for mode in MODES:
        tokens, seconds = 0, 0.0
        for stream, limit in zip(pair[mode].streams, limits, strict=True):
            start = (0.0, 0) if from_request else stream.arrivals[0]
            end = next(arrival for arrival in stream.arrivals if arrival[1] >= limit)
            seconds, tokens = seconds + end[0] - start[0], tokens + end[1] - start[1]
        if not tokens:
            return None
        result[mode] = tokens / seconds
    return result


def summarise(pairs: Sequence[Pair]) -> Json:
    decoding = [speed for pair in pairs if (speed := speeds(pair, from_request=False))]
    whole = [speed for pair in pairs if (speed := speeds(pair, from_request=True))]
    twins = [twin for pair in pairs for twin in zip(*(pair[mode].streams for mode in MODES), strict=True)]
    return {
        "pairs": len(pairs),
        # A late first token makes the rest look faster, so the headline counts from the request.
        "ratio": ratio_interval([speed["masked"] / speed["unmasked"] for speed in whole]),
        "decoding_ratio": ratio_interval([speed["masked"] / speed["unmasked"] for speed in decoding]),
        "same_tokens": statistics.fmean(first.tokens == second.tokens for first, second in twins),
        **{mode: _one_mode([pair[mode] for pair in pairs], [speed[mode] for speed in decoding]) for mode in MODES},
    }


def first_token_ms(streams: Sequence[Stream]) -> float:
    return 1e3 * statistics.median(stream.arrivals[0][0] for stream in streams)


def _one_mode(waves: list[Wave], tokens_per_second: list[float]) -> Json:
    streams = [stream for wave in waves for stream in wave.streams]
    gaps = [1e3 * (later[0] - earlier[0]) for stream in streams for earlier, later in pairwise(stream.arrivals)]
    drafted = sum(wave.drafted for wave in waves)
    return {
        "tokens_per_second": statistics.geometric_mean(tokens_per_second) if tokens_per_second else None,
        "first_token_ms": first_token_ms(streams),
        "gap_p50_ms": percentile(gaps, 0.5) if gaps else None,
        "gap_p99_ms": percentile(gaps, 0.99) if gaps else None,
        "valid": sum(wave.valid for wave in waves) / len(streams),
        "draft_acceptance": sum(wave.accepted for wave in waves) / drafted if drafted else None,
    }
