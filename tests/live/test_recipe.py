"""The installed vLLM takes the flags of each recipe and of docs/deployment.md. No server starts."""

import json
import re
import shlex
import subprocess
import sys
from importlib.metadata import version

import pytest
import yaml

from hermes_xml.cli.launch import TOOL_DRAFTS, cpu_environment
from tests.recipes import FIRST, RECIPES, page
from tests.runner.drafting import DFLASH_WIDTHS

pytestmark = pytest.mark.long

PAGE = page("deployment.md")

# In a process of its own, because building the parser fixes vLLM's platform for good.
PARSE_EACH = """
import json, sys
from vllm import envs
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.utils.argparse_utils import FlexibleArgumentParser

parser, command = FlexibleArgumentParser(), ServeSubcommand()
command.subparser_init(parser.add_subparsers(dest="subparser"))
results = {"variables": list(envs.environment_variables)}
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
    (bare,) = map(shlex.split, re.findall(r"^(?:\w+=\S+ +)*vllm serve (.*)$", PAGE, re.MULTILINE))
    (offered_drafts,) = map(shlex.split, re.findall(r"^ +- ('--speculative-config=.*')$", PAGE, re.MULTILINE))
    change = yaml.safe_load(re.search(r"```yaml\n(services:.*?)```", PAGE, re.DOTALL)[1])
    (service,) = change["services"].values()
    commands = {
        **{name: recipe.command for name, recipe in RECIPES.items()},
        "bare": bare,
        "one card with drafts": [*RECIPES["one-card.yaml"].command, *offered_drafts],
        "club-3090": ["MODEL", *service["command"]],
        "typo": [*bare, "--no-such-flag"],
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


@pytest.mark.parametrize("name", [*RECIPES, "club-3090"])
def test_vllm_takes_the_recipe(parsed, name):
    assert parsed[name]["enable_auto_tool_choice"]
    assert parsed[name]["tool_call_parser"] == parsed[name]["reasoning_parser"] == "hermes_xml"


def test_an_unknown_flag_would_show(parsed):
    assert parsed["typo"] is None


def test_vllm_knows_the_variables_of_the_recipes_that_name_it(parsed):
    named = [recipe for recipe in RECIPES.values() if recipe.vllm == version("vllm")]
    if not named:
        pytest.skip("no recipe names this vLLM")
    variables = {name for recipe in named for name in recipe.environment if name.startswith("VLLM_")}
    assert {"VLLM_USE_RUST_FRONTEND"} <= variables <= set(parsed["variables"])


def test_the_first_recipe_and_the_bare_command_are_one(parsed):
    assert {**parsed[FIRST], "host": None} == {**parsed["bare"], "host": None}


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_has_either_drafts_or_the_prefix_cache(parsed, name):
    assert parsed[name]["enable_prefix_caching"] is (parsed[name]["speculative_config"] is None)


@pytest.mark.parametrize("name", RECIPES)
def test_carnice_gets_the_base_models_template_and_only_qwen_thinks(parsed, name):
    is_carnice = "Carnice" in RECIPES[name].command[0]
    assert parsed[name]["tokenizer"] == ("Qwen/Qwen3.6-27B" if is_carnice else None)
    assert parsed[name]["default_chat_template_kwargs"]["enable_thinking"] is not is_carnice


def test_the_dflash_recipe_has_a_number_of_drafts_that_the_tests_run(parsed):
    config = parsed["dflash.yaml"]["speculative_config"]
    assert config["method"] == "dflash" and config["num_speculative_tokens"] in DFLASH_WIDTHS


def test_one_card_is_offered_the_drafts_that_the_tests_run(parsed):
    assert parsed["one card with drafts"]["speculative_config"] == json.loads(TOOL_DRAFTS[1])
