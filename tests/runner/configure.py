"""A script: for each case in the JSON argument, build vLLM's engine configuration and print how that ended."""

import json
import os
import sys
from unittest.mock import patch

from vllm.engine.arg_utils import EngineArgs


def outcome(model, arguments, environment):
    with patch.dict(os.environ, environment):
        try:
            config = EngineArgs(model=model, max_model_len=1024, enforce_eager=True, **arguments).create_engine_config()
        except ValueError as error:
            return f"refused: {error}"
    loaded = [name for name in ("engine", "worker") if f"hermes_xml.server.{name}.drafts" in sys.modules]
    method = getattr(config.speculative_config, "method", None)
    return f"{method} drafts, scheduler {config.scheduler_config.scheduler_cls}, with {', '.join(loaded) or 'nothing'}"


if __name__ == "__main__":
    model, cases = sys.argv[1], json.loads(sys.argv[2])
    print(json.dumps({name: outcome(model, *case) for name, case in cases.items()}))
