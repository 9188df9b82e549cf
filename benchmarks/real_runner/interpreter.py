"""Speed only. Triton's interpreter pays for each program and each operation, so run few programs on large blocks."""

import inspect
from importlib import import_module
from typing import Any

_BLOCK = 16384
_USUAL_BLOCKS = (1024, 8192)
_BITMASK_KERNEL = "vllm.v1.worker.gpu.structured_outputs._apply_grammar_bitmask_kernel"

_interpreter: Any = import_module("triton.runtime.interpreter")


def skip_overflow_checks() -> None:
    _interpreter.interpreter_builder.options = _interpreter.InterpreterOptions(sanitize_overflow=False)


def patch_each_module_once() -> None:
    """Left alone, the interpreter replaces Triton's whole language before each call, and puts it back after."""
    patch, patched = _interpreter._patch_lang, set()

    def patch_once(kernel: Any) -> Any:
        if kernel.__module__ not in patched:
            patched.add(kernel.__module__)
            patch(kernel)
        return _interpreter._LangPatchScope()

    _interpreter._patch_lang = patch_once


def pad_dflash_inputs_in_one_program() -> None:
    speculator: Any = import_module("vllm.v1.worker.gpu.spec_decode.dflash.speculator")
    speculator._NUM_PAD_PROGRAMS = 1


def enlarge_sampler_blocks() -> None:
    from vllm.v1.worker.gpu import structured_outputs
    from vllm.v1.worker.gpu.sample.gumbel import gumbel_sample
    from vllm.v1.worker.gpu.spec_decode.rejection_sampler_utils import rejection_sample

    if hasattr(structured_outputs, "GRAMMAR_BITMASK_BLOCK_SIZE"):  # as on 0.33
        structured_outputs.GRAMMAR_BITMASK_BLOCK_SIZE = _BLOCK
    else:
        dispatcher = import_module("vllm.triton_utils.dispatcher")
        dispatcher.override_kernel_heuristics({_BITMASK_KERNEL: {"BLOCK_SIZE": _BLOCK}})
    for function in map(inspect.unwrap, (gumbel_sample, rejection_sample)):  # Their block sizes are local constants.
        constants = tuple(_BLOCK if value in _USUAL_BLOCKS else value for value in function.__code__.co_consts)
        function.__code__ = function.__code__.replace(co_consts=constants)
