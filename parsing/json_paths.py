r"""Windows paths in JSON strings. Models write `"D:\Maps\north"`, and mean no line break by it."""

import re

PATH_TEXT = re.compile(r"""[^"':<>|\x00-\x1f]+""")
"""A path runs from its first backslash to a character that this leaves out."""

_DRIVE = re.compile(r"(?:\A|\W)[A-Za-z]:\Z")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")
_JSON_ESCAPES = frozenset('"\\/bfnrt')
# \\server\share    \\?\C:
_UNC = re.compile(r"\\\\(?:[\w.$-]{2,}|[?.])\\(?!\\)")
# Code and prose have a letter, a colon and a line break too: "if x:\n    pass", "Q:\nWhy?", "plan B:\nwait".
_SPACE_AFTER_COLON = re.compile(r"\\[nrt](?!\w)")
_PLAINLY_A_PATH = re.compile(r"\A[C-PR-Zcd]:\\(?:[bf]|[nrt][a-z])|\W[C-H]:\\[bfrt][a-z]")


def may_begin_path(before: str) -> bool:
    """Whether a backslash may be a path's first. `before` is the last three characters of the string so far."""
    return not before or _DRIVE.search(before) is not None


def raw_path(before: str, text: str, follows_path: bool) -> str | None:
    """What `text` says if its backslashes part a path, and are no escapes. It begins with the first."""
    is_not_json = any(len(escape) == 1 and escape not in _JSON_ESCAPES for escape in _ESCAPE.findall(text))
    if not before:
        return text if is_not_json and _UNC.match(text) else None
    ends_line_of_code = _SPACE_AFTER_COLON.match(text) or (text[1:2] == "n" and before[:-2] and before[-2].islower())
    if ends_line_of_code or not (is_not_json or follows_path or _PLAINLY_A_PATH.match(before + text[:3])):
        return None
    return text.replace("\\\\", "\\")
