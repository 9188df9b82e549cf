r"""Windows paths in JSON strings. Models write `"D:\Maps\north"`, and mean no line break by it.

Valid JSON is never read another way, so only a backslash that is no escape shows a path. Code has a letter, a colon
and such a backslash too, so a table of rules tells them apart. The first rule that applies decides, and text that none
applies to is JSON. Each rule's example is also its test.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

PATH_TEXT = re.compile(r"""[^"':<>|\x00-\x1f]+""")
"""A path runs from its first backslash to a character that this leaves out."""

_DRIVE = re.compile(r"(?:\A|\W)[A-Za-z]:\Z")
_HOST = re.compile(r"\\\\(?:[\w.$-]{2,}|[?.])(?=\\[^\\])")  # \\server\share    \\?\C:
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")
_JSON_ESCAPES = frozenset('"\\/bfnrt')


class Candidate(NamedTuple):
    """What may be a path."""

    before: str
    """The last three characters before it: a drive's letter and colon. It is empty before a host."""
    text: str
    """From its first backslash on, less any host."""
    follows_path: bool

    @property
    def escapes(self) -> set[str]:
        """The character after each backslash that begins no Unicode escape."""
        return {escape for escape in _ESCAPE.findall(self.text) if len(escape) == 1}

    @property
    def begins_string(self) -> bool:
        return len(self.before) == len("C:")

    def has_drive(self, letters: str) -> bool:
        return re.search(f"[{letters}]:", self.before[-2:]) is not None

    def begins(self, pattern: str) -> bool:
        return re.match(pattern, self.text) is not None


class Rule(NamedTuple):
    name: str
    reason: str
    applies: Callable[[Candidate], bool]
    is_path: bool
    example: str
    """The inside of a JSON string. It arrives as written if, and only if, it is a path."""


RULES = [
    Rule(
        "indented_line",
        "White space after the first escape is the indentation of a line of code.",
        lambda at: at.begins(r"\\[nrt] "),
        False,
        r"X:\n  pattern = \d",
    ),
    Rule(
        "empty_line",
        "In mid-string, an escape with no name after it ends a line.",
        lambda at: not at.begins_string and at.begins(r"\\[nrt](?!\w)"),
        False,
        r"class X:\n\tpattern = \d",
    ),
    Rule(
        "line_of_code",
        "A small letter in mid-string is a variable, unless a whole folder's name follows it.",
        lambda at: not at.begins_string and at.has_drive("a-z") and at.begins(r"\\n(?![\w$-]+\\)"),
        False,
        r"if x:\nreturn \d",
    ),
    Rule(
        "not_json",
        "Where one backslash is no escape, none is.",
        lambda at: not at.escapes <= _JSON_ESCAPES,
        True,
        r"D:\Maps\north",
    ),
    Rule(
        "second_path",
        "A value's paths are all written in one way.",
        lambda at: at.follows_path and bool(at.before),
        True,
        r"copy C:\Maps D:\new",
    ),
]


def may_begin_path(before: str) -> bool:
    """Whether a backslash may be a path's first. `before` is the last three characters of the string so far."""
    return not before or _DRIVE.search(before) is not None


def looks_like_path(before: str, text: str) -> bool:
    r"""Whether text that was read as JSON, as `C:\temp` is, would be a path in a value that has another."""
    return _DRIVE.search(before) is not None and re.match(r"\\[bfnrt]\w", text) is not None


def raw_path(before: str, text: str, follows_path: bool) -> str | None:
    """What `text` says if its backslashes part a path, and are no escapes. It begins with the first."""
    if before:
        return text.replace("\\\\", "\\") if _is_path(Candidate(before, text, follows_path)) else None
    host = _HOST.match(text)
    return text if host and _is_path(Candidate("", text[host.end() :], follows_path)) else None


def _is_path(candidate: Candidate) -> bool:
    return next((rule.is_path for rule in RULES if rule.applies(candidate)), False)
