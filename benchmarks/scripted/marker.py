"""How a prompt carries a script."""

import base64
import json
import re
import zlib

_MARKER = re.compile(r"@@SCRIPT:([\w=-]+)@@")
_UNSCRIPTED = ["OK."]


def script(*texts: str) -> str:
    """A marker to put in a message. The model says the first of `texts` that the mask still allows."""
    return f"@@SCRIPT:{base64.urlsafe_b64encode(zlib.compress(json.dumps(texts).encode())).decode()}@@"


def read_script(prompt: str) -> list[str]:
    """The texts of the prompt's last marker."""
    markers = _MARKER.findall(prompt)
    return list(json.loads(zlib.decompress(base64.urlsafe_b64decode(markers[-1])))) if markers else _UNSCRIPTED
