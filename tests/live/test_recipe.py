"""The installed vLLM takes the flags of the compose file and of docs/deployment.md. No server starts."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from hermes_xml.cli.launch import TOOL_DRAFTS, cpu_environment

ROOT = Path(__file__).parents[2]

# In a process of its own, because building the parser fixes vLLM's platform for good.
PARSE_EACH = """
import json, sys
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.utils.argparse_utils import FlexibleArgumentParser

parser, command = FlexibleArgumentParser(), ServeSubcommand()
command.subparser_init(parser.add_subparsers(dest="subparser"))
results = {}
for name, flags in json.load(sys.stdin).items():
    try:
        arguments = parser.parse_args(["serve", *flags])
    except SystemExit:
        results[name] = None
    else:
        command.validate(arguments)
        results[name] = vars(arguments)
print(json.dumps(results, default=lambda value: type(value).__name__))
"""


@pytest.fixture(scope="module")
def parsed():
    compose = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]["vllm"]["command"]
    page = (ROOT / "docs/deployment.md").read_text().replace("\\\n", " ")
    two_cards, one_card = map(shlex.split, re.findall(r"^(?:\w+=\S+ )*vllm serve (.*)$", page, re.MULTILINE))
    (offered_drafts,) = map(shlex.split, re.findall(r"^ +--speculative-config '.*'$", page, re.MULTILINE))
    commands = {
        "compose": compose,
        "two cards": two_cards,
        "one card": one_card,
        "one card with drafts": [*one_card, *offered_drafts],
        "typo": [*compose, "--no-such-flag"],
    }
    process = subprocess.run(
        [sys.executable, "-c", PARSE_EACH],
        input=json.dumps(commands),
        env=cpu_environment(),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout.splitlines()[-1])


@pytest.mark.parametrize(("recipe", "cards"), [("compose", 2), ("two cards", 2), ("one card", 1)])
def test_vllm_takes_the_recipe(parsed, recipe, cards):
    arguments = parsed[recipe]
    assert arguments["tensor_parallel_size"] == cards
    assert arguments["enable_auto_tool_choice"]
    assert arguments["tool_call_parser"] == arguments["reasoning_parser"] == "hermes_xml"
    assert arguments["tokenizer"] == "Qwen/Qwen3.6-27B"
    assert arguments["default_chat_template_kwargs"] == {"enable_thinking": False}


def test_an_unknown_flag_would_show(parsed):
    assert parsed["typo"] is None


def test_the_compose_file_and_the_bare_command_are_one_recipe(parsed):
    assert {**parsed["compose"], "host": None} == {**parsed["two cards"], "host": None}


def test_mtp_never_meets_the_prefix_cache(parsed):
    assert parsed["compose"]["speculative_config"] == {"method": "mtp", "num_speculative_tokens": 3}
    assert parsed["compose"]["enable_prefix_caching"] is False
    assert parsed["one card"]["speculative_config"] is None


def test_one_card_is_offered_the_drafts_that_the_tests_run(parsed):
    assert parsed["one card with drafts"]["speculative_config"] == json.loads(TOOL_DRAFTS[1])
