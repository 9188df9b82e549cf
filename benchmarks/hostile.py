"""Show that the parser is linear: CPU time and peak memory for 100 KB and 1 MB, fed four characters at a time.

python -m benchmarks.hostile
"""

import time
import tracemalloc

from hermes_xml.grammar import read_tools
from hermes_xml.grammar.format.tags import CALL, CALL_END, CALL_START, FUNCTION, PARAMETER, THINK, VALUE_END
from hermes_xml.parsing import Parser

TOOLS = read_tools([{"name": "f", "parameters": {"properties": {"s": {"type": "string"}, "a": {"type": "array"}}}}])
STRING, ARRAY = (f"{CALL_START}f>\n{PARAMETER.opener(key)}\n" for key in "sa")
END = VALUE_END + CALL_END
OPENER = FUNCTION.opener("f")
TOKEN = 4

# What stands before, the piece that is repeated, and what stands after.
TEXTS = {
    "code in a string": (STRING, "    if a < b:\n        print('<b>x</b>')\n", END),
    "an array": (ARRAY + "[", '{"a": "text", "n": 12}, ', "1]" + END),
    "`<` in prose": ("", "<", ""),
    "`<` in a string": (STRING, "<", END),
    "closers in a string": (STRING, PARAMETER.close, END),
    "`<tool_call>` lines": ("", f"{CALL.open}\n", ""),
    "`<function=f>` lines": ("", f"{OPENER}\n", ""),
    "unclosed one-line calls": ("", f". {OPENER}{PARAMETER.open}s>", ""),
    "unclosed JSON calls": ("", f'. {CALL.open}{{"a": "', ""),
    "backticks": ("", "`", ""),
    "backticks and openers": ("", f"` {OPENER}`` ", ""),
    "held calls and fences": ("```py\nx\n```\n", f"{STRING}a{END}\n```py\nx\n```\n", ""),
    "unfinished examples": ("", f"```\n{STRING}a\n```\n", ""),
    "drifted openers in a string": (STRING, f"{PARAMETER.stem} a>\n", END),
    "calls with glued closers": ("", f"{STRING}a{PARAMETER.close}{FUNCTION.close}{CALL.close}", ""),
    "nested fences": ("", f"```md\n{STRING}a{END}\n", ""),
    "list items and quotes": ("", "- > 1. ", ""),
    "indented examples": ("", f"So:\n\n    {OPENER}{FUNCTION.close}\n", ""),
    "openers in a block quote": ("> ", OPENER, ""),
    "bodies with no head": ("", f"THO<x>\n{PARAMETER.opener('s')}\n", ""),
    "unclosed bodies after a lost head": ("", f"THOfunction=f>\n{PARAMETER.opener('s')}\n", ""),
    "functions with no closer": ("", f"{OPENER}\n{PARAMETER.opener('s')}\na{VALUE_END}", ""),
    "pairs in a string": (STRING, f"x{PARAMETER.opener('k')}7{PARAMETER.close}\n{PARAMETER.stem} k>", END),
    "pairs on lines of a string": (STRING, f"a\n{PARAMETER.opener('k')}7{PARAMETER.close}\n", END),
    "doubled closers": ("", f"{STRING}a{PARAMETER.close}{END}\n", ""),
    "stubs": (STRING + "a" + VALUE_END, "<\n", CALL_END),
    "quoted `</think>`": (THINK.open, f"`{THINK.close}` ", ""),
    "`</think>` in code spans": (THINK.open, f"`a {THINK.close} b` ", ""),
    "`</think>` lines": (THINK.open, f"{THINK.close}\n", ""),
    "a long path": (ARRAY + '["C:', "\\Maps\\n", '"]' + END),
    "folders with no file": (ARRAY + '["A:', "\\new", '"]' + END),
    "many paths": (ARRAY + '["', "C:\\Maps\\n ", '"]' + END),
    "deep brackets": (ARRAY, "[", END),
    "a huge integer": (ARRAY + "[", "9", "]" + END),
}


def feed(text: str) -> None:
    parser = Parser(TOOLS, reasoning="optional")
    for start in range(0, len(text), TOKEN):
        parser.feed(text[start : start + TOKEN])
    parser.finish()


def seconds(text: str) -> float:
    start = time.process_time()
    feed(text)
    return time.process_time() - start


def peak_bytes(text: str) -> int:
    tracemalloc.start()
    feed(text)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def main() -> None:
    feed(STRING + END)
    print("| Text | 100 KB, s | 1 MB, s | Ratio | Peak memory, 100 KB to 10 KB |\n|---|---|---|---|---|")
    for name, (before, piece, after) in TEXTS.items():
        tiny, small, large = (before + piece * (size // len(piece)) + after for size in (10**4, 10**5, 10**6))
        short, long = seconds(small), seconds(large)
        print(
            f"| {name} | {short:.2f} | {long:.2f} | {long / short:.1f} | {peak_bytes(small) / peak_bytes(tiny):.1f} |"
        )


if __name__ == "__main__":
    main()
