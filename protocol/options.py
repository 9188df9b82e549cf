"""The server's settings, from its environment, and a request's changes to them, from `vllm_xargs`."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from hermes_xml.grammar import LEVELS, Level, Turn
from hermes_xml.grammar.format.turn import DEFAULT_LEVEL, DEFAULT_MAX_CALLS
from hermes_xml.protocol.tools import ToolChoice
from hermes_xml.protocol.xargs import CONTEXT_ID, read_switch


@dataclass(frozen=True)
class Options:
    """The settings in force, with their defaults. docs/options.md says what each means."""

    level: Level = DEFAULT_LEVEL
    max_calls: int = DEFAULT_MAX_CALLS
    whole_calls: bool = True
    needs_answer: bool = True
    close_loops: bool = True
    close_at_limit: bool = True
    report_overrides: bool = True
    refuse_steered: bool = False
    drafts: bool = True
    escape_control_tokens: bool = True
    cost_limit: bool = True
    log_values: bool = False

    @classmethod
    def from_environment(cls, default_level: Level = DEFAULT_LEVEL) -> "Options":
        options = cls(level=default_level)
        for setting in SETTINGS:
            if setting.variable and (value := os.environ.get(setting.variable)):
                options = replace(options, **{setting.field: setting.read(setting.variable, value)})
        return options

    def for_request(self, xargs: Mapping[str, object] | None) -> "Options":
        if not isinstance(xargs, Mapping | None):  # /tokenize does not check it
            raise ValueError(f"vllm_xargs must be an object, not {xargs!r:.80}")
        options = self
        for name, value in (xargs or {}).items():
            if setting := _BY_XARG.get(name):
                options = replace(options, **{setting.field: setting.read(name, value)})
            elif name.startswith("hermes_xml") and name != CONTEXT_ID:
                raise ValueError(f"vllm_xargs has no option {name!r:.80}: use one of {', '.join(_BY_XARG)}")
        return options

    def turn(self, tool_choice: ToolChoice, *, parallel: bool) -> Turn:
        """What a request asks of its turn, before it is known where the prompt leaves the model."""
        return Turn(
            level=self.level,
            required=tool_choice.required,
            tool=tool_choice.named,
            max_calls=self.max_calls if parallel and tool_choice.named is None else 1,
            needs_answer=self.needs_answer,
        )


def _read_level(name: str, value: object) -> Level:
    for level in LEVELS:
        if value == level:
            return level
    raise ValueError(f"{name} must be one of {', '.join(LEVELS)}, not {value!r:.80}")


def _read_count(name: str, value: object) -> int:
    if not str(value).isdecimal() or int(str(value)) < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {value!r:.80}")
    return int(str(value))


class OptionSource(NamedTuple):
    """How one field of `Options` is set."""

    field: str
    read: Callable[[str, object], Any]
    variable: str | None
    xarg: str | None = None
    """Its key in `vllm_xargs`, if a request may change it."""


SETTINGS = (
    OptionSource("level", _read_level, "HERMES_XML_CONSTRAIN", "hermes_xml_constrain"),
    OptionSource("whole_calls", read_switch, "HERMES_XML_WHOLE_CALLS", "hermes_xml_whole_calls"),
    OptionSource("needs_answer", read_switch, "HERMES_XML_NEEDS_ANSWER", "hermes_xml_needs_answer"),
    OptionSource("close_loops", read_switch, "HERMES_XML_CLOSE_LOOPS", "hermes_xml_close_loops"),
    OptionSource("close_at_limit", read_switch, "HERMES_XML_CLOSE_AT_LIMIT", "hermes_xml_close_at_limit"),
    OptionSource("report_overrides", read_switch, "HERMES_XML_REPORT_OVERRIDES", "hermes_xml_report_overrides"),
    OptionSource("refuse_steered", read_switch, "HERMES_XML_REFUSE_STEERED", "hermes_xml_refuse_steered"),
    OptionSource("escape_control_tokens", read_switch, "HERMES_XML_ESCAPE", "hermes_xml_escape"),
    OptionSource("drafts", read_switch, None, "hermes_xml_drafts"),
    OptionSource("max_calls", _read_count, "HERMES_XML_MAX_CALLS"),
    OptionSource("cost_limit", read_switch, "HERMES_XML_COST_LIMIT"),
    OptionSource("log_values", read_switch, "HERMES_XML_LOG_VALUES"),
)
_BY_XARG = {setting.xarg: setting for setting in SETTINGS if setting.xarg}
