"""Qwen's vocabulary, as transformers and xgrammar see it."""

import functools
import os
from typing import Any

import xgrammar
from transformers import PreTrainedTokenizerFast

from benchmarks.scripted import load_tokenizer

os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")


@functools.cache
def tokenizer() -> Any:
    return PreTrainedTokenizerFast(tokenizer_object=load_tokenizer("qwen"), eos_token="<|im_end|>")


@functools.cache
def vocabulary() -> Any:
    return xgrammar.TokenizerInfo.from_huggingface(tokenizer())


def encode(text: str) -> list[int]:
    return list(load_tokenizer("qwen").encode(text, add_special_tokens=False).ids)


def new_compiler() -> Any:
    """Cold and on one thread, so that CPU time is the whole cost."""
    return xgrammar.GrammarCompiler(vocabulary(), max_threads=1)


def new_bitmask() -> Any:
    return xgrammar.allocate_token_bitmask(1, vocabulary().vocab_size)
