import re
import subprocess
import sys

import pytest
import tomllib
import yaml

from tests.recipes import FIRST, RECIPES, ROOT, page

COMPOSE = ROOT / "deploy/compose.yaml"
HERMES_AGENTS_LEAST_CONTEXT = 64_000


def validate(*paths):
    command = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec", *paths]
    return subprocess.run(command, capture_output=True, text=True)


def test_each_recipe_fits_the_compose_schema(tmp_path):
    result = validate(*ROOT.glob("deploy/*.yaml"))
    assert result.returncode == 0, result.stdout + result.stderr
    misspelt = tmp_path / "compose.yaml"
    misspelt.write_text(COMPOSE.read_text().replace("volumes:", "volume:"))
    assert "'volume'" in validate(misspelt).stdout


def test_the_image_gets_all_that_the_package_is_built_from():
    build = yaml.safe_load(COMPOSE.read_text())["services"]["vllm"]["build"]
    context = (COMPOSE.parent / build["context"]).resolve()
    lines = re.findall(r"^COPY (.*) \S+$", (context / build["dockerfile"]).read_text(), re.MULTILINE)
    copied = {source for line in lines for source in line.split()}
    assert all((context / source).exists() for source in copied)
    config = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = [config["project"]["readme"], *config["project"]["license-files"], "pyproject.toml"]
    linked = [path.resolve().name for path in (ROOT / "src/hermes_xml").iterdir() if path.is_symlink()]
    assert "server" in linked
    assert copied >= {*needed, *linked, "src"}


@pytest.mark.parametrize("name", RECIPES)
def test_the_table_of_recipes_says_what_each_file_does(name):
    recipe = RECIPES[name]
    (row,) = re.findall(rf"^\| \[`{re.escape(name)}`\].*", page("deployment.md"), re.MULTILINE)
    assert [cell.strip(" `") for cell in row.split("|")[3:-1]] == [
        recipe.flag("tensor-parallel-size") or "1",
        recipe.flag("served-model-name"),
        recipe.flag("max-model-len"),
        {"mtp": "MTP", "dflash": "DFlash", None: "prefix cache"}[recipe.draft_method],
        recipe.vllm,
    ]


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_suits_every_agent(name):
    assert int(RECIPES[name].flag("max-model-len")) >= HERMES_AGENTS_LEAST_CONTEXT
    assert RECIPES[name].environment["VLLM_USE_RUST_FRONTEND"] == "0"


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_runs_on_the_plugins_defaults(name):
    ours = {key: value for key, value in RECIPES[name].environment.items() if key.startswith("HERMES_XML")}
    assert ours == {"HERMES_XML_CAPTURE": None}


def test_the_matrix_has_each_vllm_that_a_recipe_names():
    tested = {path.stem.removeprefix("vllm-") for path in ROOT.glob("constraints/vllm-*.txt")}
    assert {recipe.vllm for recipe in RECIPES.values()} <= tested


@pytest.mark.parametrize("name", ["deployment.md", "agents.md"])
def test_a_page_opens_with_the_one_command_for_agents(name):
    first_block = re.search(r"```sh\n(.*?)\n```", page(name), re.DOTALL)[1]
    assert first_block == f"docker compose -f deploy/{FIRST} up --build"


def test_the_bare_command_has_the_first_recipes_variables():
    (words,) = re.findall(r"^((?:\w+=\S+ +)+)vllm serve", page("deployment.md"), re.MULTILINE)
    in_file = {f"{name}={value}" for name, value in RECIPES[FIRST].environment.items() if value}
    assert set(words.split()) == in_file


def test_each_agents_settings_ask_for_what_the_first_recipe_serves():
    recipe = RECIPES[FIRST]
    settings = "".join(re.findall(r"^```\w+\n(.*?)^```", page("agents.md"), re.DOTALL | re.MULTILINE))
    names = re.findall(
        r"""(?:[mM]odel|MODEL|model_name|models|default)"? ?[:=] ?\{?"?(?:\w*vllm/)?(?!Chat|OpenAI)([\w.-]+)""",
        settings,
    )
    assert len(names) >= 10 and set(names) == {recipe.flag("served-model-name")}
    contexts = re.findall(r"(?i)context\w*\W+(\d+)", settings)
    assert len(contexts) >= 4 and set(contexts) == {recipe.flag("max-model-len")}
    (port,) = yaml.safe_load(COMPOSE.read_text())["services"]["vllm"]["ports"]
    assert set(re.findall(r"http://([\d.:]+)", settings)) == {port.rpartition(":")[0]}


def test_every_compose_file_that_the_manual_names_is_there():
    text = "".join(
        path.read_text()
        for path in (
            ROOT / "README.md",
            *ROOT.glob("docs/*.md"),
            *ROOT.glob("deploy/*.yaml"),
            ROOT / "deploy/Dockerfile",
        )
    )
    assert set(re.findall(r"deploy/([\w.-]+\.yaml)", text)) == set(RECIPES)
