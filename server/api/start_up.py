"""What an API server that uses our tool parser does as it starts: read the settings, and apply the patches."""

import os
from difflib import get_close_matches
from functools import cache

from hermes_xml import __version__
from hermes_xml.grammar.format.tags import THINK
from hermes_xml.grammar.format.turn import DEFAULT_LEVEL
from hermes_xml.logits.requirement import require_xgrammar
from hermes_xml.protocol.options import SETTINGS, Options
from hermes_xml.server import NAME
from hermes_xml.server.api import chat_template, generate, http, overrides, preprocess, replies
from hermes_xml.server.api.capture import FOLDER_VARIABLE, SIZE_VARIABLE
from hermes_xml.server.api.overrides import require_overrides_to_refuse_calls
from hermes_xml.server.api.parsers import unify
from hermes_xml.server.api.plan import Planner, Splitter
from hermes_xml.server.cpu import CPU_VARIABLE
from hermes_xml.server.drafts import OVER_MTP
from hermes_xml.server.engine import closing
from hermes_xml.server.engine import overrides as engine_overrides
from hermes_xml.server.log import literal, logger
from hermes_xml.server.patch import ALLOW_MISSING, apply_patches, compat_modules, require_vital_patches, vital_failures

# The reasoning parsers whose tags are the ones that our grammar and parser know.
_THINK_PARSERS = (NAME, "qwen3", "deepseek_r1")


def start(composed: type, reasoning_parser: str | None) -> type:
    """Return our class in place of the parser class that vLLM composed. Each of its routes asks for one."""
    require_xgrammar()
    options = Options.from_environment("schema" if _makes_all_tools_strict(composed) else DEFAULT_LEVEL)
    planner = Planner(options, _splitter(reasoning_parser), reads_every_request=reasoning_parser == NAME)
    preprocess.use_planner(planner)
    # The engine's go in here too, so that start-up checks them and the grammar can count on them.
    apply_patches("engine", closing, engine_overrides, *compat_modules("engine"))
    apply_patches("api", overrides, generate, *compat_modules("api"), preprocess, replies, chat_template, http)
    require_vital_patches()
    require_overrides_to_refuse_calls(options, planner.splitter)
    _announce(options.level, reasoning_parser)
    return unify(composed, planner)


def _makes_all_tools_strict(parser_class: type) -> bool:
    """Whether the server runs with `--tool-strict-level parameter`."""
    return getattr(getattr(parser_class, "tool_strict_level", None), "name", None) == "PARAMETER"


def _splitter(reasoning_parser: str | None) -> Splitter:
    if not reasoning_parser:
        return "nobody"
    return "plugin" if reasoning_parser in _THINK_PARSERS else "vllm"


@cache
def _announce(level: str, reasoning_parser: str | None) -> None:
    if failures := vital_failures():
        logger.warning("hermes-xml: version %s runs without vital patches: %s.", __version__, "; ".join(failures))
    else:
        logger.info("hermes-xml: version %s is on, at the level %s.", __version__, level)
    warn_of_unknown_variables()
    if _splitter(reasoning_parser) == "vllm":
        logger.warning(
            "hermes-xml: beside --reasoning-parser %s, the mask starts only when the reasoning ends, calls inside it "
            "are lost, runaway reasoning is not closed, and overrides are not reported. For a model that reasons in "
            "%s tags, use --reasoning-parser %s.",
            reasoning_parser,
            THINK.open,
            NAME,
        )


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
