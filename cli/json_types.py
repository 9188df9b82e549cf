"""The name for a decoded JSON object."""

from typing import Any

Json = dict[str, Any]
