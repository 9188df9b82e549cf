"""Settings, hooks and imports, as a server meets them when it starts."""

import subprocess
import sys
from dataclasses import replace

import pytest

from hermes_xml.server import compat
from tests.server.seam import parser_class


@pytest.mark.parametrize(
    ("name", "value"),
    [("CONSTRAIN", "strict"), ("MAX_CALLS", "0"), ("MAX_CALLS", "many"), ("WHOLE_CALLS", "2"), ("LOG_VALUES", "y")],
)
def test_a_bad_setting_stops_only_a_server_that_uses_our_tool_parser(monkeypatch, name, value):
    monkeypatch.setenv(f"HERMES_XML_{name}", value)
    assert parser_class("qwen3_coder", "qwen3")
    with pytest.raises(ValueError, match=f"HERMES_XML_{name} must be .*'{value}'"):
        parser_class()


@pytest.mark.parametrize("change", [{"method": "gone"}, {"parameters": ("gone",)}, {"classes": ("vllm.gone:Gone",)}])
def test_a_missing_hook_logs_the_promise_that_is_lost(caplog, change):
    compat.logger.addHandler(caplog.handler)  # vLLM's logger does not propagate
    try:
        assert not replace(compat.GENERATE, **change).install(lambda method: method)
    finally:
        compat.logger.removeHandler(caplog.handler)
    assert "reasoning may run unmasked" in caplog.text


def test_a_server_with_other_parsers_loads_next_to_nothing_of_ours():
    code = (
        "import sys; from vllm.plugins import load_general_plugins; load_general_plugins();"
        "from vllm.parser import ParserManager; ParserManager.get_parser('hermes', 'qwen3', True);"
        "print(*sorted(name for name in sys.modules if name.startswith('hermes_xml.') and '.cpu' not in name))"
    )
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert output.splitlines()[-1] == "hermes_xml.server hermes_xml.server.compat hermes_xml.server.plan"
