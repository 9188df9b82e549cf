"""Every environment variable that the plugin reads, so that a misspelt one is not ignored in silence."""

import os
from difflib import get_close_matches

from hermes_xml.protocol.options import SETTINGS
from hermes_xml.server.capture.recorder import FOLDER_VARIABLE, SIZE_VARIABLE
from hermes_xml.server.cpu import CPU_VARIABLE
from hermes_xml.server.drafts.start_up import OVER_MTP
from hermes_xml.server.log import literal, logger
from hermes_xml.server.patch import ALLOW_MISSING

VARIABLES = (
    *(setting.variable for setting in SETTINGS if setting.variable),
    FOLDER_VARIABLE,
    SIZE_VARIABLE,
    ALLOW_MISSING,
    OVER_MTP,
    CPU_VARIABLE,
)
_PREFIX = "HERMES_XML"


def warn_of_unknown_variables() -> None:
    for name in sorted(os.environ):
        if name.upper().startswith(_PREFIX) and name not in VARIABLES:
            (nearest,) = get_close_matches(name.upper(), VARIABLES, n=1, cutoff=0)
            logger.warning("hermes-xml: the variable %s is unknown, and ignored. Is it %s?", literal(name), nearest)
