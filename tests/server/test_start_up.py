"""Settings, hooks and imports, as a server meets them when it starts."""

import subprocess
import sys
from dataclasses import replace

import pytest

from hermes_xml.server import places
from hermes_xml.server.options import SETTINGS
from hermes_xml.server.seam import generating
from tests.server.seam import parser_class


@pytest.mark.parametrize(
    ("variable", "value"),
    [*((setting.variable, "many") for setting in SETTINGS if setting.variable), ("HERMES_XML_MAX_CALLS", "0")],
)
def test_a_bad_setting_stops_only_a_server_that_uses_our_tool_parser(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    assert parser_class("qwen3_coder", "qwen3")
    with pytest.raises(ValueError, match=f"{variable} must be .*'{value}'"):
        parser_class()


@pytest.mark.parametrize(
    "change",
    [
        {"targets": ("vllm.v1.engine.async_llm:AsyncLLM.gone",)},
        {"targets": ("vllm.gone:Gone.gone",)},
        {"takes": ("gone",)},
        {"uses": ("vllm.v1.engine.async_llm:AsyncLLM._gone",)},
    ],
)
def test_a_hook_that_does_not_fit_logs_what_is_missing_and_the_promise_that_is_lost(log, change):
    assert not replace(generating._relay_outputs, **change).install()
    assert "gone" in log.text and "reasoning may run unmasked" in log.text


@pytest.mark.parametrize(
    "place",
    [
        "vllm.sampling_params:StructuredOutputsParams._backend",
        f"{places.GRAMMAR_MANAGER}._grammar_bitmask",
        "vllm.entrypoints.openai.chat_completion.protocol:ChatCompletionRequest._grammar_from_parser",
    ],
)
def test_a_private_attribute_is_found_however_its_class_declares_it(place):
    assert places.has_attribute(place)
    assert not places.has_attribute(place + "_gone")


def test_a_server_with_other_parsers_loads_next_to_nothing_of_ours():
    code = (
        "import sys; from vllm.plugins import load_general_plugins; load_general_plugins();"
        "from vllm.parser import ParserManager; ParserManager.get_parser('hermes', 'qwen3', True);"
        "print(*sorted(name for name in sys.modules if name.startswith('hermes_xml.')))"
    )
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    loaded = output.splitlines()[-1].split()
    assert "hermes_xml.server.seam.gates" in loaded
    heavy = ("grammar", "parsing", "logits", "server.request", "server.reply", "server.metrics")
    assert not [name for name in loaded if name.removeprefix("hermes_xml.").startswith(heavy)]
