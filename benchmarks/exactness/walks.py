"""Random outputs under a mask, on a vocabulary of bytes."""

import random
from typing import Any

import xgrammar

from benchmarks.chat_route import ChatRoute
from hermes_xml.grammar.format.tags import CALL, CALL_END, FUNCTION, PARAMETER, VALUE_END

_MAX_TOKENS = 1500
_BITS_PER_WORD = 32
_LETTERS = "\n" + "".join(map(chr, range(32, 127))) + CALL.open + CALL.close
# Chance alone would never leave free text. So where the mask allows more than a few letters, a walk sometimes tries to
# end it, and sometimes writes markup into it.
_FEW_LETTERS = 9
_ENDINGS = (VALUE_END + CALL_END, VALUE_END + PARAMETER.open, VALUE_END, '"', "]", "}")
_TRAPS = (PARAMETER.close, PARAMETER.open, FUNCTION.close, FUNCTION.open, CALL.open, CALL.close, "\n", " ", "```")
_TRAP_CHANCE, _ENDING_CHANCE = 0.04, 0.26


class Walker:
    def __init__(self, route: ChatRoute, chance: random.Random) -> None:
        self._route, self._chance = route, chance
        self._letters = route.encode(_LETTERS)
        self._bitmask = xgrammar.allocate_token_bitmask(1, route.vocabulary.vocab_size)

    def walk(self, grammar: Any) -> str | None:
        """An output that begins a call and stops as soon as it may. None if that takes too long."""
        matcher = xgrammar.GrammarMatcher(grammar)
        tokens = _take(matcher, self._route.encode(f"{CALL.open}\n"))
        for _ in range(_MAX_TOKENS):
            matcher.fill_next_token_bitmask(self._bitmask)
            words = self._bitmask[0].tolist()
            if _allows(words, self._route.tokenizer.eos_token_id):
                return str(self._route.tokenizer.decode(tokens))
            letters = [token for token in self._letters if _allows(words, token)]
            piece = _take(matcher, self._piece()) if len(letters) > _FEW_LETTERS else []
            others = letters or [token for token in range(len(self._route.tokenizer)) if _allows(words, token)]
            if not others:
                return None
            tokens += piece or _take(matcher, [self._chance.choice(others)])
        return None

    def _piece(self) -> list[int]:
        roll = self._chance.random()
        if roll >= _TRAP_CHANCE + _ENDING_CHANCE:
            return []
        return self._route.encode(self._chance.choice(_TRAPS if roll < _TRAP_CHANCE else _ENDINGS))


def _take(matcher: Any, tokens: list[int]) -> list[int]:
    """All of the tokens, or none."""
    for taken, token in enumerate(tokens):
        if not matcher.accept_token(token):
            matcher.rollback(taken)
            return []
    return tokens


def _allows(words: list[int], token: int) -> bool:
    word, bit = divmod(token, _BITS_PER_WORD)
    return bool(words[word] >> bit & 1)
