from benchmarks.scripted import scripted_server


def forked_server(*flags, env=None):
    """A scripted server that imports vLLM once, and not again for its engine, which forks off before the API's patches.

    The shared servers in the `conftest.py` of `tests` and `tests/live` spawn theirs, as `vllm serve` does.
    """
    return scripted_server(*flags, env={"VLLM_WORKER_MULTIPROC_METHOD": "fork", **(env or {})})
