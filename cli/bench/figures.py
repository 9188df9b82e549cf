"""From timed streams to figures."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from hermes_xml.cli.client.timing import Stream
from hermes_xml.cli.json_types import Json

# Each comparison's baseline comes first.
MODES = ("unmasked", "masked")
DRAFT_MODES = ("without_drafts", "with_drafts")

# Student's t for a two-sided 95% interval, by degrees of freedom from 1.
_T_95 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)


@dataclass(frozen=True)
class Wave:
    """Equal requests that were sent at once, all in one mode."""

    streams: list[Stream]
    valid: int
    drafted: float
    accepted: float
    passes: float = 0
    """The model's decoding passes, summed over the requests. Only a server that speculates counts them."""
    refused: int = 0
    """The replies in which the server refused a call."""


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


def summarise(pairs: Sequence[Pair], modes: tuple[str, str] = MODES) -> Json:
    baseline, other = modes
    decoding = [speed for pair in pairs if (speed := _speeds(pair, from_request=False))]
    whole = [speed for pair in pairs if (speed := _speeds(pair, from_request=True))]
    twins = [twin for pair in pairs for twin in _twins(pair)]
    same = [first for first, second in twins if first.tokens == second.tokens]
    return {
        "pairs": len(pairs),
        # A late first token makes the rest look faster, so the headline counts from the request.
        "ratio": ratio_interval([speed[other] / speed[baseline] for speed in whole]),
        "decoding_ratio": ratio_interval([speed[other] / speed[baseline] for speed in decoding]),
        "same_tokens": len(same) / len(twins),
        **{mode: _one_mode([pair[mode] for pair in pairs], [speed[mode] for speed in decoding]) for mode in modes},
    }


def summarise_drafts(pairs: Sequence[Pair]) -> Json:
    summary = summarise(pairs, DRAFT_MODES)
    for mode in DRAFT_MODES:
        passes = sum(pair[mode].passes for pair in pairs)
        accepted = sum(pair[mode].accepted for pair in pairs)
        summary[mode]["tokens_per_pass"] = 1 + accepted / passes if passes else None
        del summary[mode]["draft_acceptance"]
    return summary


def _twins(pair: Pair) -> list[tuple[Stream, ...]]:
    """Each reply beside its match in the other mode."""
    return list(zip(*(wave.streams for wave in pair.values()), strict=True))


def _speeds(pair: Pair, from_request: bool) -> dict[str, float] | None:
    """Each mode's tokens a second for one request. Of two matched replies only the shorter's length is counted."""
    limits = [min(len(stream.tokens) for stream in twin) for twin in _twins(pair)]
    result = {}
    for mode, wave in pair.items():
        tokens, seconds = 0, 0.0
        for stream, limit in zip(wave.streams, limits, strict=True):
            start_time, start_tokens = (0.0, 0) if from_request else stream.arrivals[0]
            end_time, end_tokens = next((time, so_far) for time, so_far in stream.arrivals if so_far >= limit)
            seconds += end_time - start_time
            tokens += end_tokens - start_tokens
        if not tokens:
            return None
        result[mode] = tokens / seconds
    return result


def summarise_first_tokens(pairs: Sequence[dict[str, Stream]]) -> Json:
    """Each mode's median, and the ratio of masked to unmasked."""
    baseline, other = MODES
    ratio = ratio_interval([pair[other].arrivals[0][0] / pair[baseline].arrivals[0][0] for pair in pairs])
    return {**{mode: _first_token_ms([pair[mode] for pair in pairs]) for mode in MODES}, "ratio": ratio}


def _first_token_ms(streams: Sequence[Stream]) -> float:
    return 1e3 * statistics.median(stream.arrivals[0][0] for stream in streams)


def _one_mode(waves: list[Wave], tokens_per_second: list[float]) -> Json:
    streams = [stream for wave in waves for stream in wave.streams]
    gaps = [1e3 * (later[0] - earlier[0]) for stream in streams for earlier, later in pairwise(stream.arrivals)]
    drafted = sum(wave.drafted for wave in waves)
    return {
        "tokens_per_second": statistics.geometric_mean(tokens_per_second) if tokens_per_second else None,
        "first_token_ms": _first_token_ms(streams),
        "gap_p50_ms": percentile(gaps, 0.5) if gaps else None,
        "gap_p99_ms": percentile(gaps, 0.99) if gaps else None,
        "valid": sum(wave.valid for wave in waves) / len(streams),
        "refused": sum(wave.refused for wave in waves) / len(streams),
        "draft_acceptance": sum(wave.accepted for wave in waves) / drafted if drafted else None,
    }
