r"""Windows paths in JSON strings. Models write `"D:\Maps\north"`, and mean no line break by it."""

import re

PATH_TEXT = re.compile(r"""[^"':<>|\x00-\x1f]+""")
"""A path runs from its first backslash to a character that this leaves out."""

_DRIVE = re.compile(r"(?:\A|\W)[A-Za-z]:\Z")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")
_JSON_ESCAPES = frozenset('"\\/bfnrt')
_NEVER_MEANT = frozenset("bf")
# \\server\share    \\?\C:
_UNC = re.compile(r"\\\\(?:[\w.$-]{2,}|[?.])\\(?!\\)")

# The next two match the text round the first backslash. Code and prose have a letter, a colon and an escape too.
# "if x:\n    pass"    "if x:\npass"
_ENDS_LINE_OF_CODE = re.compile(r"..?:\\[nrt] |..:\\[nrt](?!\w)|.[a-z]:\\n")
# "C:\new" and "cd C:\temp", but not "Q:\nwhy", "C:\nSo" or "plan C:\nwait"
_PLAINLY_A_PATH = re.compile(r"[C-PR-Zc-h]:\\[nrt][a-z]|.[C-H]:\\[rt][a-z]")


def may_begin_path(before: str) -> bool:
    """Whether a backslash may be a path's first. `before` is the last three characters of the string so far."""
    return not before or _DRIVE.search(before) is not None


def raw_path(before: str, text: str, follows_path: bool) -> str | None:
    """What `text` says if its backslashes part a path, and are no escapes. It begins with the first."""
    letters = {escape for escape in _ESCAPE.findall(text) if len(escape) == 1}
    is_not_json = not letters <= _JSON_ESCAPES
    if not before:
        return text if is_not_json and _UNC.match(text) else None
    start = before + text[:3]
    is_path = is_not_json or follows_path or letters & _NEVER_MEANT or _PLAINLY_A_PATH.match(start)
    return text.replace("\\\\", "\\") if is_path and not _ENDS_LINE_OF_CODE.match(start) else None
