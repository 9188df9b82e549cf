"""Mends for vLLM 0.27 and before, whose engine has one structured-output backend."""

from copy import copy
from functools import wraps
from typing import Any

from hermes_xml.server.hook import Function, hook
from hermes_xml.server.places import GRAMMAR_MANAGER, find
from hermes_xml.server.ticket import has_our_grammar


@hook(
    f"{GRAMMAR_MANAGER}.grammar_init",
    takes=("request",),
    uses=(f"{GRAMMAR_MANAGER}.backend", f"{GRAMMAR_MANAGER}._grammar_bitmask"),
    stage="plugin",
    needed=lambda: find(f"{GRAMMAR_MANAGER}._get_backend") is None,
    loss="masked requests fail once another request has chosen a backend other than xgrammar",
)
def _keep_own_backend(grammar_init: Function) -> Function:
    """All requests get the first one's backend. Ours get a twin of the manager, which holds xgrammar for them."""

    @wraps(grammar_init)
    def init(manager: Any, request: Any) -> None:
        params = request.sampling_params
        if not has_our_grammar(params) or params.structured_outputs._backend != "xgrammar":
            grammar_init(manager, request)
            return
        if not hasattr(manager, "hermes_xml_twin"):
            manager.hermes_xml_twin = copy(manager)
            manager.hermes_xml_twin.backend = None
        grammar_init(manager.hermes_xml_twin, request)
        if manager._grammar_bitmask is None:  # the manager would ask its own backend, and may have none
            backend = manager.hermes_xml_twin.backend
            rows = manager.vllm_config.scheduler_config.max_num_seqs * (1 + backend.num_speculative_tokens)
            manager._grammar_bitmask = backend.allocate_token_bitmask(rows)

    return init
