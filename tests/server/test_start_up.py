"""Settings, patches and imports, as a server meets them when it starts."""

import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from hermes_xml.protocol.options import SETTINGS
from hermes_xml.server import patch, symbols
from hermes_xml.server.api import generate, start_up
from hermes_xml.server.api.start_up import VARIABLES, warn_of_unknown_variables
from hermes_xml.server.engine import overrides as engine
from tests.server.parsers import parser_class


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
    ("typed", "meant"),
    [
        ("HERMES_XML_CONSTRAINT", "HERMES_XML_CONSTRAIN"),
        ("hermes_xml_constrain", "HERMES_XML_CONSTRAIN"),
        ("HERMES_XML_CAPTURES", "HERMES_XML_CAPTURE"),
        ("HERMES_XML_DRAFTS", "HERMES_XML_DRAFTS_OVER_MTP"),
    ],
)
def test_a_misspelt_variable_gets_one_warning_with_the_nearest_name(monkeypatch, log, typed, meant):
    for name in (*VARIABLES, typed, "HERMES_HOME"):
        monkeypatch.setenv(name, "secret")
    warn_of_unknown_variables()
    assert set(log.messages) == {f"hermes-xml: the variable {typed!r} is unknown, and ignored. Is it {meant}?"}


def test_the_known_variables_are_those_in_the_source():
    root = Path(__file__).parents[2]
    source = "".join(path.read_text() for folder in ("server", "protocol") for path in (root / folder).rglob("*.py"))
    assert set(re.findall(r"HERMES_XML_[A-Z_]+", source)) == set(VARIABLES)


@pytest.mark.parametrize(
    "change",
    [
        {"targets": ("vllm.v1.engine.async_llm:AsyncLLM.gone",)},
        {"targets": ("vllm.gone:Gone.gone",)},
        {"takes": ("gone",)},
        {"uses": ("vllm.v1.engine.async_llm:AsyncLLM._gone",)},
    ],
)
def test_a_vital_patch_that_does_not_fit_stops_the_start_and_names_the_cause(monkeypatch, log, change):
    parser_class()
    monkeypatch.setattr(patch, "_failures", {})
    replace(generate._relay_outputs, **change).apply()
    with pytest.raises(RuntimeError, match=f"gone.*a stream may lose its end.*{patch.ALLOW_MISSING}=1"):
        parser_class()

    monkeypatch.setenv(patch.ALLOW_MISSING, "1")
    start_up._announce.cache_clear()
    log.clear()
    assert parser_class()
    assert "without vital patches" in log.text and "is on" not in log.text


def test_an_optional_patch_that_does_not_fit_is_only_logged(monkeypatch, log):
    monkeypatch.setattr(patch, "_failures", {})
    replace(generate._choose_xgrammar, takes=("gone",)).apply()
    assert parser_class()
    assert "gone" in log.text and "masked requests fail" in log.text


def test_a_server_that_refuses_steered_calls_needs_the_engine_to_report_them(monkeypatch):
    monkeypatch.setenv("HERMES_XML_REFUSE_STEERED", "1")
    assert parser_class()
    monkeypatch.setattr(patch, "_failures", {})
    monkeypatch.delitem(patch.applied, engine._send_overrides)
    monkeypatch.setattr(engine, "_send_overrides", replace(engine._send_overrides, takes=("gone",)))
    with pytest.raises(ValueError, match="on this vLLM, so it cannot refuse steered calls"):
        parser_class()


def test_a_wrapper_has_the_parameters_that_it_passes_on():
    assert symbols.takes(lambda *args, **kwargs: None, "prompt")
    assert symbols.takes(lambda self, prompt, **kwargs: None, "prompt", "reasoning_ended")
    assert not symbols.takes(lambda self, prompt, *args: None, "prompt", "reasoning_ended")


@pytest.mark.long
def test_a_server_does_not_start_where_another_plugin_has_replaced_get_parser():
    code = (
        "from vllm.parser import ParserManager as Manager; from vllm.plugins import load_general_plugins;"
        "own = Manager.get_parser; Manager.get_parser = classmethod(lambda _, *names: own(*names));"
        "load_general_plugins(); Manager.get_parser('hermes_xml', 'qwen3', True)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode and "hermes-xml refuses to start" in result.stderr
    assert "(__main__ has replaced it)" in result.stderr


@pytest.mark.parametrize(
    "symbol",
    [
        "vllm.sampling_params:StructuredOutputsParams._backend",
        f"{symbols.GRAMMAR_MANAGER}._grammar_bitmask",
        "vllm.entrypoints.openai.chat_completion.protocol:ChatCompletionRequest._grammar_from_parser",
    ],
)
def test_a_private_attribute_is_found_however_its_class_declares_it(symbol):
    assert symbols.has_attribute(symbol)
    assert not symbols.has_attribute(symbol + "_gone")


@pytest.mark.long
def test_a_server_with_other_parsers_loads_next_to_nothing_of_ours():
    code = (
        "import sys; from vllm.plugins import load_general_plugins; load_general_plugins();"
        "from vllm.parser import ParserManager; ParserManager.get_parser('hermes', 'qwen3', True);"
        "print(*sorted(name for name in sys.modules if name.startswith('hermes_xml.')))"
    )
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    loaded = output.splitlines()[-1].split()
    assert "hermes_xml.server.activation" in loaded
    heavy = ("grammar", "parsing", "logits", "server.api", "server.engine", "server.worker")
    assert not [name for name in loaded if name.removeprefix("hermes_xml.").startswith(heavy)]


def test_the_manual_lists_the_patches_that_this_vllm_gets():
    server = Path(__file__).parents[2] / "server"
    files = [server / "activation.py", server / "drafts.py", *server.glob("[aew]*/*.py")]
    source = "".join(path.read_text() for path in files)
    patches = re.findall(r'^@patch\(\s+f?"[^"]*?(\w+)",.*?vital=(\w+)', source, re.DOTALL | re.MULTILINE)
    section = (server.parent / "docs/server.md").read_text().partition("| Applied |")[2].partition("\n\n")[0]
    rows = [row.split("|") for row in section.splitlines()[2:]]
    listed = [(name, str(cell == 2)) for row in rows for cell in (2, 3) for name in re.findall(r"`(\w+)`", row[cell])]
    assert sorted(listed) == sorted(patches) and len(patches) == 18
