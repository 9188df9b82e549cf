"""A plugin for the servers of `make test-versions`, none of which finds its model in vLLM's cache."""


def register():
    from vllm.model_executor.models import registry

    # vLLM looks at a new model class in another process, which imports all of vLLM again.
    registry._run_in_subprocess = lambda inspect_class: inspect_class()
