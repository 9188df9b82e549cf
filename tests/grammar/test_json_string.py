"""The rule for a JSON string, with and without special tokens to keep out."""

import json

import pytest
import xgrammar

from hermes_xml.logits.json_string import json_string_ebnf
from tests.grammar.masks import BYTES, END

TOKENS = ("<|im", "<tts_pad>", "[潮]")


def takes(special_tokens, contents):
    compiled = xgrammar.GrammarCompiler(BYTES, max_threads=1).compile_grammar(json_string_ebnf(special_tokens))
    return all(map(xgrammar.GrammarMatcher(compiled).accept_token, [*contents.encode(), *b'"', END]))


@pytest.mark.parametrize("special_tokens", [(), TOKENS])
@pytest.mark.parametrize("contents", ["", "é <|view| <tts", r"\"\\\/\n\u00e9", r"\x", r"\u00e", "\\", '"', "\t", "\n"])
def test_it_takes_what_json_takes(special_tokens, contents):
    try:
        valid = isinstance(json.loads(f'"{contents}"'), str)
    except ValueError:
        valid = False
    assert takes(special_tokens, contents) == valid


@pytest.mark.parametrize("token", TOKENS)
def test_special_tokens_are_kept_out_only_if_given(token):
    assert takes((), rf"a\n{token}")
    assert not takes(TOKENS, rf"a\n{token}")
    assert takes(TOKENS, rf"\u{ord(token[0]):04x}{token[1:]}")
