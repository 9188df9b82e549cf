"""The rig's two entry points, which vLLM calls in each of its processes."""

from benchmarks.versions import vllm_before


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
    """Whether vLLM runs hybrid models on its first runner. 0.33 still has that one, but takes the second."""
    return vllm_before("0.30")
