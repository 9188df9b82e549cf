"""Patterns and formats: the mask and the checker against each other, and against what JSON Schema asks."""

import datetime
import itertools
import json
import random
from collections import Counter

import pytest

from hermes_xml.grammar import read_tools, render_call
from hermes_xml.grammar.schema.checking import check
from tests.grammar.masks import Masked, tool
from tests.parsing.reading import calls, read

STR, INT = {"type": "string"}, {"type": "integer"}


def fits(schema, value):
    misfits = check(read_tools([tool(v=schema)]).signatures["t"], {"v": value})
    assert all(misfit.code != "unchecked_call" for misfit in misfits)
    return not misfits


def in_array(schema):
    return {"type": "array", "items": schema}


def takes_json(masked, value):
    """The verdict, which must not depend on how the JSON is escaped."""
    (verdict,) = {masked.takes_call({"v": json.dumps(value, ensure_ascii=escaped)}) for escaped in (False, True)}
    return verdict


# Each pattern, with texts that it matches in ECMA-262 and texts that it does not.
DIALECT = [
    (r"^\d+$", ["12"], ["\u0661\u0662", "12\n"]),
    (r"^\D$", ["\u0661", "😀"], ["1"]),
    (r"^\w+$", ["a_1"], ["é"]),
    (r"^\W$", ["é", "潮"], ["a"]),
    (r"^\s$", ["\xa0", "\ufeff", "\u2003", "\v"], ["\x1c", "\x85", "\u200b"]),
    (r"^\S+$", ["é潮😀", "\x85"], ["a\xa0", "a\u3000b"]),
    (r"^.$", ["😀", "\x85"], ["\r", "\n", "\u2028", "ab"]),
    (r"^[^\W\d]$", ["a"], ["é", "1"]),
    (r"^[\w-.]+$", ["a-b.c"], ["a,b"]),
    (r"^[$.\b[]+$", ["$.\b["], ["a"]),
    (r"^a[^]b$", ["a\nb"], ["ab"]),
    (r"^[^]]$", ["a"], ["]"]),
    (r"^\cJ\u{1F600}$", ["\n😀"], ["cJ"]),
    (r"^[à-ÿ]$", ["é"], ["e", "Ā"]),
    (r"^/a{e}$", ["/a{e}"], ["/a", "/b"]),
    (r"^\\d\.\$$", ["\\d.$"], ["1.$"]),
]
ONLY_CHECKED = [
    (r"\bx\b", ["éxé"], ["axe"]),
    (r"x\B", ["xa"], ["xé"]),
    (r"^(?<a>.)\k<a>$", ["aa"], ["ab"]),
    (r"^\p{Lu}{2}$", ["ÉA"], ["éa"]),
    (r"(?s)^a.b$", ["a\nb"], ["a\nb\n"]),
    (r"(?m)^a$", ["a\nb"], ["ab"]),
    (r"[]", [], ["", "a"]),
]


@pytest.mark.parametrize(("pattern", "matched", "unmatched"), DIALECT + ONLY_CHECKED)
def test_patterns_are_read_in_the_dialect_of_json_schema(pattern, matched, unmatched):
    enforced = (pattern, matched, unmatched) in DIALECT
    usages = [
        (in_array(STR | {"pattern": pattern}), lambda text: [text]),
        ({"type": "object", "propertyNames": {"pattern": pattern}}, lambda text: {text: 1}),
        ({"type": "object", "patternProperties": {pattern: INT}, "additionalProperties": False}, lambda t: {t: 1}),
    ]
    for schema, holding in usages:
        masked = Masked(tool(v=schema))
        for text in matched + unmatched:
            assert fits(schema, holding(text)) == (text in matched), text
            assert takes_json(masked, holding(text)) == (text in matched or not enforced), text


SETS = [r"\d", r"\D", r"\w", r"\W", r"\s", r"\S"]
CHARACTERS = ["a", "7", "_", "-", " ", "\n", "\r", "\x1c", "\x85", "\xa0", "é", "\u0661", "\u2028", "\ufeff", "😀", '"']


def random_pattern(rng):
    def atom():
        members = "".join(rng.sample([*SETS, "a", "é", ".", "$"], 2))
        return rng.choice([*SETS, ".", f"[{members}]", f"[^{members}]"]) + rng.choice(["", "", "?", "+"])

    return rng.choice(["^", "^", ""]) + "".join(atom() for _ in range(rng.randint(1, 2))) + rng.choice(["$", "$", ""])


def test_the_mask_and_the_checker_give_one_verdict_on_a_pattern():
    rng, compared = random.Random(0), Counter()
    for _ in range(40):
        string = STR | {"pattern": random_pattern(rng)}
        raw, quoted = Masked(tool(v=string)), Masked(tool(v=in_array(string)))
        for text in ("".join(rng.choices(CHARACTERS, k=rng.randint(1, 3))) for _ in range(15)):
            verdict = fits(string, text)
            if not quoted.relaxed:
                assert takes_json(quoted, [text]) == verdict, (string, text)
                compared["quoted", verdict] += 1
            if not raw.relaxed:
                assert raw.takes_call({"v": text}) == verdict, (string, text)
                compared["raw", verdict] += 1
    assert len(compared) == 4 and min(compared.values()) > 20


UUID = "2eb8aa08-AA98-11ea-b4aa-73b441d16380"
ENFORCED_FORMATS = {
    "date": (["2026-12-31", "2000-02-29"], ["next Tuesday", "2026-04-31", "1900-02-29", "2026-1-5", "2026-01-05\n"]),
    "time": (
        ["08:30:00Z", "23:59:59.123+05:30", "15:59:60-08:00"],
        ["8:30", "08:30:00", "24:00:00Z", "08:30:00+24:00"],
    ),
    "date-time": (["2024-02-29T08:30:00Z", "1998-12-31t23:59:60z"], ["2026-01-05", "2026-01-05 08:30:00Z", ""]),
    "uuid": ([UUID], [UUID[:-1], UUID.replace("-", ""), UUID.replace("2", "g")]),
}
FORMATS = ENFORCED_FORMATS | {
    "duration": (["P1DT2H"], ["2 hours"]),
    "email": (["pilot+1@example.org"], ["the pilot", "a b@example.org"]),
    "hostname": (["tides.example.org"], ["tides example"]),
    "ipv4": (["192.0.2.1"], ["192.0.2.256"]),
    "ipv6": (["2001:db8::1"], ["2001:db8:::1"]),
    "uri": (["https://example.org/a?b=c#d"], ["example.org/a", "https://example.org/a b"]),
    "uri-reference": (["../a"], ["a b"]),
    "iri": (["https://example.org/é"], ["é"]),
    "iri-reference": (["é"], ["a\\b"]),
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_misfit_of_a_format_is_reported_and_passed_on(name):
    string, (valid, invalid) = STR | {"format": name}, FORMATS[name]
    for schema, holding in ((string, str), (in_array(string), lambda text: [text])):
        masked, typed = Masked(tool(v=schema)), Masked(tool(v=schema), level="types")
        for text in valid + invalid:
            arguments = {"v": holding(text)}
            reply = read(render_call("t", arguments), masked.tools)
            assert calls(reply) == [("t", arguments)]
            assert [problem.code for problem in reply.problems] == ["invalid_value"] * (text in invalid), text
            assert masked.takes_call(arguments) == (text in valid or name not in ENFORCED_FORMATS), text
            assert typed.takes_call(arguments)
        assert bool(masked.relaxed) == (name not in ("date", "uuid"))


def test_the_mask_knows_the_calendar():
    masked = Masked(tool(v=STR | {"format": "date"}))
    leap_days = ((year, 2, 29) for year in [*range(1896, 2005), 2100, 2400])
    for year, month, day in itertools.chain(itertools.product([2026], range(14), (0, 1, *range(28, 33))), leap_days):
        try:
            exists = bool(datetime.date(year, month, day))
        except ValueError:
            exists = False
        assert masked.takes_call({"v": f"{year}-{month:02}-{day:02}"}) == exists


@pytest.mark.parametrize(
    ("beside", "valid", "invalid", "relaxed"),
    [
        ({"pattern": "^2026"}, "2026-01-05", ["2025-01-05", "2026-13-05"], set()),
        ({"pattern": "^(?!2025)"}, "2026-01-05", ["2026-13-05"], {("v", "pattern")}),
        ({"minLength": 1, "maxLength": 40}, "2026-01-05", ["soon"], set()),
        ({"enum": ["today"]}, "today", ["2026-01-05"], set()),
        ({"type": ["string", "null"]}, None, ["soon"], set()),
    ],
)
def test_a_format_beside_other_keywords(beside, valid, invalid, relaxed):
    schema = STR | {"format": "date"} | beside
    masked = Masked(tool(v=schema))
    assert masked.relaxed == relaxed
    for value in [valid, *invalid]:
        assert masked.takes_call({"v": value}) == fits(schema, value) == (value == valid)


def test_a_format_that_is_unknown_or_of_another_type_is_an_annotation():
    assert all(fits(STR | {"format": name}, "soon") for name in ("fasta", "int32", None, ["date"]))
    assert fits(INT | {"format": "date-time"}, 1767225600)
    assert not fits(STR | {"format": "uri"}, "https://example.org/\ud800")
