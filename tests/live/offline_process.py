"""The process in which `test_offline.py` has its `vllm.LLM`. vLLM chooses a platform once, as it is imported."""

from functools import cache
from importlib import import_module

from benchmarks.scripted import scripted_llm

_llm = None


def start(folder):
    """As in the docs, it has no reasoning parser."""
    global _llm
    _llm = scripted_llm(folder, worker_cls=f"{__name__}.Worker", enable_lora=True, max_loras=4, max_model_len=8192)


def chat(*arguments, **keywords):
    return import_module("hermes_xml.server.offline").chat(_llm, *arguments, use_tqdm=False, **keywords)


def stop():
    _llm.llm_engine.engine_core.shutdown()


@cache
def __getattr__(name):
    if name != "Worker":
        raise AttributeError(name)
    from benchmarks.scripted.worker import ScriptedWorker

    class Worker(ScriptedWorker):
        """An adapter's name is a script, which takes the place of the prompt's."""

        def execute_model(self, scheduled):
            for new in scheduled.scheduled_new_reqs:
                if new.lora_request:
                    new.prompt_token_ids = list(self._lexicon.read(new.lora_request.lora_name).tokens.values())
            return super().execute_model(scheduled)

    return Worker
