"""What an API server that uses our tool parser does as it starts: read the settings, and apply the patches."""

from functools import cache
from typing import Any

from hermes_xml import __version__
from hermes_xml.grammar.format.tags import THINK
from hermes_xml.grammar.format.turn import DEFAULT_LEVEL
from hermes_xml.logits.requirement import require_xgrammar
from hermes_xml.protocol.options import Options
from hermes_xml.server import NAME, features
from hermes_xml.server.api import chat_template, generate, http, preprocess, routes
from hermes_xml.server.api.unified_parser import unify
from hermes_xml.server.api.variables import warn_of_unknown_variables
from hermes_xml.server.compat import compat_modules
from hermes_xml.server.log import logger
from hermes_xml.server.overrides import api as overrides_api
from hermes_xml.server.overrides import engine as overrides_engine
from hermes_xml.server.overrides.requirement import require_overrides_to_refuse_calls
from hermes_xml.server.patch import apply_patches, require_vital_patches, vital_failures
from hermes_xml.server.reasoning import engine as reasoning_engine
from hermes_xml.server.request.plan import Splitter
from hermes_xml.server.request.planner import Planner

# The reasoning parsers whose tags are the ones that our grammar and parser know.
_THINK_PARSERS = (NAME, "qwen3", "deepseek_r1")


def start(composed: Any, reasoning_parser: str | None) -> Any:
    """Return our class in place of the parser class that vLLM composed. Each of its routes asks for one."""
    require_xgrammar()
    options = Options.from_environment("schema" if features.makes_all_tools_strict(composed) else DEFAULT_LEVEL)
    planner = Planner(options, _splitter(reasoning_parser), reads_every_request=reasoning_parser == NAME)
    preprocess.use_planner(planner)
    # The engine's go in here too, so that start-up checks them and the grammar can count on them.
    apply_patches("engine", reasoning_engine, overrides_engine, *compat_modules("engine"))
    apply_patches("api", overrides_api, generate, *compat_modules("api"), preprocess, routes, chat_template, http)
    require_vital_patches()
    require_overrides_to_refuse_calls(options, planner.splitter)
    _announce(options.level, reasoning_parser)
    return unify(composed, planner)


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
