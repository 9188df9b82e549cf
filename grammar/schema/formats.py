"""The values of `format` that are checked, and the patterns of those that the mask enforces."""

from functools import cache
from typing import Any

from hermes_xml.grammar.format.markup import is_encodable

CHECKED_FORMATS = frozenset(
    {"date", "time", "date-time", "duration", "uuid"}
    | {"email", "hostname", "ipv4", "ipv6", "uri", "uri-reference", "iri", "iri-reference"}
)

# RFC 3339, section 5.6.
_LEAP_YEAR = r"(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)"
_MONTH_AND_DAY = r"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_DATE = rf"(\d{{4}}-{_MONTH_AND_DAY}|{_LEAP_YEAR}-02-29)"
_HOUR_AND_MINUTE = r"([01]\d|2[0-3]):[0-5]\d"
_TIME = rf"{_HOUR_AND_MINUTE}:([0-5]\d|60)(\.\d+)?([Zz]|[+-]{_HOUR_AND_MINUTE})"
_HEX = "[0-9a-fA-F]"

FORMAT_PATTERNS = {
    "date": f"^{_DATE}$",
    "time": f"^{_TIME}$",
    "date-time": f"^{_DATE}[Tt]{_TIME}$",
    "uuid": f"^{_HEX}{{8}}(-{_HEX}{{4}}){{3}}-{_HEX}{{12}}$",
}

WITH_SECONDS = frozenset({"time", "date-time"})
"""Their patterns take a second of 60 in any minute. Only 23:59 UTC has one, which is any minute in some zone."""


def fits_format(name: str, text: str) -> bool:
    return is_encodable(text) and bool(_validator(name).is_valid(text))


@cache
def _validator(name: str) -> Any:
    # jsonschema's own checks need a package for each format, and refuse a leap second.
    import jsonschema_rs

    return jsonschema_rs.Draft202012Validator({"format": name}, validate_formats=True)
