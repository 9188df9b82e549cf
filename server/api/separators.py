"""Which texts of a tokenizer's are control tokens, and how the separators that escape them leave a prompt again.

The separator is itself a token. So vLLM tokenizes, truncates and places images as ever, and then only ids are deleted.
"""

from bisect import bisect_left
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, compress
from typing import Any

from hermes_xml.protocol.rewrites.target import FORMAT_TAGS, ControlTokens
from hermes_xml.protocol.routes import Json
from hermes_xml.server.log import logger


@lru_cache(maxsize=8)
def control_tokens_of(tokenizer: Any, template: str) -> ControlTokens | None:
    """Some tokenizers add words or runs of spaces as tokens. Those are text already."""
    added = [token for _, token in sorted(getattr(tokenizer, "added_tokens_decoder", {}).items())]
    texts = [token.content for token in added if token.special or token.content[:1] + token.content[-1:] == "<>"]
    taken = {tokenizer.bos_token, tokenizer.eos_token, tokenizer.pad_token, *FORMAT_TAGS}
    spare = (text for text in texts if text not in taken and text not in template)
    separator = next((text for text in spare if _leaves_no_trace(tokenizer, text)), None)
    if separator is None:
        logger.warning("hermes-xml: this tokenizer has no spare token, so control tokens in messages are not escaped.")
        return None
    return ControlTokens.of((text for text in texts if len(text) > 1), separator)


def _leaves_no_trace(tokenizer: Any, separator: str) -> bool:
    """Some tokens eat the spaces beside them, and some tokenizers write a space after each."""
    token = tokenizer.convert_tokens_to_ids(separator)
    ids = tokenizer.encode(f"a {separator}>", add_special_tokens=False)
    return token in ids and tokenizer.decode([each for each in ids if each != token]) == "a >"


def remove_separators(prompt: Json, separator: str, token: int) -> None:
    """From one of vLLM's engine inputs, with all that counts its tokens or characters."""
    is_kept = [each != token for each in prompt["prompt_token_ids"]]
    if "prompt" in prompt:
        prompt["prompt"] = prompt["prompt"].replace(separator, "")
    if offsets := prompt.get("prompt_token_offsets"):
        shifts = accumulate(0 if kept else len(separator) for kept in is_kept)
        prompt["prompt_token_offsets"] = [
            (start - by, end - by) for (start, end), by in zip(offsets, shifts, strict=True)
        ]
    for key in ("prompt_token_ids", "prompt_token_offsets", "prompt_echo_mask"):
        if prompt.get(key):
            prompt[key] = list(compress(prompt[key], is_kept))
    if placeholders := prompt.get("mm_placeholders"):
        removed = [position for position, kept in enumerate(is_kept) if not kept]
        prompt["mm_placeholders"] = {
            modality: [replace(span, offset=span.offset - bisect_left(removed, span.offset)) for span in spans]
            for modality, spans in placeholders.items()
        }
