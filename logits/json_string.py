"""The rule for the rest of a JSON string, after its opening quote.

A step must not cost more as the string grows. xgrammar forgets a rule that ends by naming itself, but keeps an item
for each turn of a loop through two. It also reuses, from one grammar to the next, a rule that loops on itself alone.
"""

import json

_ESCAPE = r'"\\" ["\\/bfnrt]'
_CODE_POINT = r'"\\u" [0-9a-fA-F] [0-9a-fA-F] [0-9a-fA-F] [0-9a-fA-F]'

# A token that goes on past a rule's end is tried afresh at each step, unless a lookahead rules it out at compile time.
# Lark cannot state one. `follows` is the start of whatever JSON, or a value's closer, can put after a string.
_FOLLOWS = r"""
follows ::= [ \t] follows | [}\]] follows | [,:] next | "\n"
next ::= " " next | ["\[{\-0-9tfn\n]
"""

_UNGUARDED = rf"""
root ::= "\"" | [^"\\\0-\x1f] root | {_ESCAPE} root | {_CODE_POINT} root (=follows)
"""

# Only a TagDispatch keeps any given texts out cheaply. It cannot exclude NUL, which the parser escapes.
_GUARDED = rf"""
root ::= plain "\"" | plain {_ESCAPE} root | plain {_CODE_POINT} root (=follows)
after_plain ::= "\"" follows | {_ESCAPE} | "\\u"
"""
_NOT_PLAIN = ('"', "\\", *map(chr, range(1, 0x20)))


def json_string_ebnf(special_tokens: tuple[str, ...]) -> str:
    """`special_tokens` are the texts, or starts of texts, to keep out. It is empty if the engine hides them."""
    if not special_tokens:
        return _UNGUARDED + _FOLLOWS
    excludes = ", ".join(json.dumps(text, ensure_ascii=False) for text in (*_NOT_PLAIN, *special_tokens))
    plain = f"plain ::= TagDispatch(loop_after_dispatch=false, excludes=({excludes})) (=after_plain)\n"
    return _GUARDED + _FOLLOWS + plain
