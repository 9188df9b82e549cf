"""The prompt that the engine got, from vLLM's own log."""

import json
import re

LOG_FLAGS = ("--enable-log-requests",)
LOG_VARIABLES = {"VLLM_LOGGING_LEVEL": "DEBUG"}
_TOKENS = re.compile(rb"details: prompt: .*, prompt_token_ids: (\[.*?\])")


def prompts_since(server, offset):
    """The token ids of each prompt that stands in the log after that many bytes."""
    with server.log_path.open("rb") as log:
        log.seek(offset)
        return [json.loads(tokens) for tokens in _TOKENS.findall(log.read())]


def end_of_log(server):
    return server.log_path.stat().st_size
