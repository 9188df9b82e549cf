"""Find where the mask overrode the model, and tell the parser.

`worker` compares the model's top token with the mask. `engine` passes what it found on with the request's tokens, and
`api` takes that off again and turns it into offsets in the text.
"""

from typing import Any

from hermes_xml.server.extra_args import instruction

LOSS = "overrides and closed reasoning are not reported"
IN_API, IN_ENGINE = "overrides in the API server", "overrides in the engine"

REPORT = "hermes_xml_report"
"""An instruction: the API server wants to hear where the reasoning was closed, and with `ALL` of every override."""
ALL = "all"
EVERY_STEP = "every step"
"""As `ALL`, and of each step that had none. So silence, after a fault anywhere on the way, shows as such."""

CARRIER_KEY = "hermes_xml_overrides"
"""In `EngineCoreOutput.kv_transfer_params`, the one field of every version that takes any data."""


def is_watched(params: Any) -> bool:
    return instruction(params, REPORT) in (ALL, EVERY_STEP)
