"""A script: build vLLM's engine configuration from the arguments of `vllm serve`, and print what it came to."""

import json
import math

from vllm.engine.arg_utils import EngineArgs
from vllm.model_executor.models import ModelRegistry
from vllm.utils.argparse_utils import FlexibleArgumentParser

if __name__ == "__main__":
    arguments = EngineArgs.add_cli_args(FlexibleArgumentParser()).parse_args()
    config = EngineArgs.from_cli_args(arguments).create_engine_config()
    model, _ = ModelRegistry.resolve_model_cls(config.model_config.architecture, config.model_config)
    states = zip(
        model.get_mamba_state_shape_from_config(config), model.get_mamba_state_dtype_from_config(config), strict=True
    )
    facts = {
        "quantization": config.model_config.quantization,
        "enforce_eager": config.model_config.enforce_eager,
        "head": config.speculative_config.draft_model_config.architecture,
        "state_bytes": sum(math.prod(shape) * dtype.itemsize for shape, dtype in states),
    }
    print(json.dumps(facts))
