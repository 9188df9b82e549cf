"""Fetch from the Hugging Face Hub, so that a failure has one clear message."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.terminal import one_line

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

_MODEL_FILES = ("config.json", "generation_config.json", "*token*", "*.safetensors", "*.safetensors.index.json")


def fetch_model(name: str) -> str:
    """The folder that holds the model `name`, which is a folder itself or a Hugging Face repository."""
    if Path(name).is_dir():
        return name
    return fetch_files(name, _MODEL_FILES, failure=f"cannot download the model {name}")


def fetch_files(repository: str, patterns: Sequence[str], failure: str) -> str:
    """The cache's folder for a repository, with the files that match. `failure` opens the error's message."""
    from huggingface_hub import hf_hub_download, list_repo_files, snapshot_download
    from huggingface_hub.utils import filter_repo_objects  # type: ignore[attr-defined]
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()  # They would write across the caller's own.
    # By name, since a mirror may list only a branch, where `snapshot_download` asks for a commit.
    with suppress(Exception):  # That then serves from the cache, or says what is wrong.
        names = list(filter_repo_objects(list_repo_files(repository), allow_patterns=list(patterns)))
        paths = [hf_hub_download(repository, name) for name in names]
        return str(Path(paths[0]).parents[names[0].count("/")])
    try:
        return str(snapshot_download(repository, allow_patterns=list(patterns)))
    except Exception as error:  # The hub's errors, and its HTTP library's, differ from version to version.
        cause = one_line(" ".join(str(error).split()), 400)
        raise CommandError(f"{failure}: {cause}") from error
