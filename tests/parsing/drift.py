"""Write a valid call in the ways that models drift."""

import json

from hypothesis import strategies as st

OPENERS = [
    "<{0}={1}>",
    "<{0} {1}>",
    "<{0}<{1}>>",
    "<{0}<{1}>",
    '<{0} name="{1}">',
    "<{0}='{1}'>",
    "<{0} = {1} >",
    "<{0}:{1}>",
    "<<{0}={1}>",
    '<{0}={1} type="string">',
]
CLOSERS = ["</parameter>", "</parameter/>", "</parameter >", "</paramter>", "</{0}>", "</parameter>\n</parameter>"]
ENDINGS = ["</function>\n</tool_call>", "</function>", "</tool_call>", "</function></tool_call></tool_call>"]


@st.composite
def drifted(draw, name, arguments):
    def pick(choices):
        return draw(st.sampled_from(choices))

    line, indent = pick(["\n", "\n", "\r\n"]), pick(["", "", "  "])
    text = pick(["<tool_call>" + line, "<tool_call>", ""]) + pick(OPENERS).format("function", name) + line
    for key, value in arguments.items():
        raw = value if isinstance(value, str) else pick([json.dumps, repr])(value)
        opener = pick(OPENERS).format("parameter", key)
        closer = pick(CLOSERS).format(key).replace("\n", line + indent)
        forms = [f"{opener}{line}{raw}{line}{indent}{closer}", f"{opener}{line}{raw}"]
        if raw.strip() == raw and raw:
            forms += [f"{opener}{raw}{closer}", f"<{key}>{raw}</{key}>"]
        forms += [f"{opener}{line}{raw}{closer}"] * bool(raw[-1:].strip())
        text += indent + pick(forms) + line
    return text + pick(ENDINGS)
