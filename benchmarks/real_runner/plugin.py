"""The rig's two entry points, which vLLM calls in each of its processes."""

from importlib.util import find_spec


def platform() -> str:
    return "benchmarks.real_runner.device.RealRunnerPlatform"


def prepare_process() -> None:
    """The runner's modules take what they need from torch as they are imported, so this must come first."""
    from vllm.model_executor.models import registry

    from benchmarks.real_runner import streams

    # vLLM looks at each model class in a new process, to keep CUDA out of this one. That costs as much as a start.
    registry._run_in_subprocess = lambda inspect_class: inspect_class()
    if has_v1_runner():
        streams.replace_for_v1()
    else:
        streams.replace_for_v2()


def has_v1_runner() -> bool:
    """vLLM 0.20 and 0.27 run hybrid models on their first runner. 0.35 has only the second."""
    return find_spec("vllm.v1.worker.gpu_model_runner") is not None
