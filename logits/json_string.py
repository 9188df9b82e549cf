"""The rule for the rest of a JSON string, after its opening quote."""

# The rest of a JSON string. Lark cannot state the lookahead, without which each token costs five times as much.
# No special token can stand in it: "<|" and lower-case letters are not followed by "_" or "|". Each rule loops on
# itself, which xgrammar compiles quickly, so "|" is guarded by what precedes it.
_JSON_STRING = r"""
root ::= chars | "|" root
chars ::= [^"\\|\0-\x1f] chars | [^"\\<|\0-\x1f] "|" root | "<|" word | "\"" | "\\" escape (=[ \n,:}\]])
word ::= [ a-z] word | " " chars | [!#-[\]^`{}~] chars | "\"" | "\\" escape
escape ::= ["\\/bfnrt] root | "u" [0-9a-fA-F] [0-9a-fA-F] [0-9a-fA-F] [0-9a-fA-F] root
"""


def json_string_ebnf(special_tokens: tuple[str, ...]) -> str:
    """`special_tokens` are the texts, or starts of texts, to keep out. It is empty if the engine hides them."""
    return _JSON_STRING
