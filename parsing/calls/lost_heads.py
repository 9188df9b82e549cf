"""Find the tool of a call that has lost its head: junk such as `THOfunction=bash>` or `THO<stage>`, then a whole body.

The junk has gone out as content by the time that the body shows.
"""

import re
from typing import NamedTuple

from hermes_xml.grammar.format.tags import CALL, FUNCTION, PARAMETER
from hermes_xml.parsing.call import Tools
from hermes_xml.parsing.tags import MAX_TAG, Kind, Tag

_OPENER_WITHOUT_BRACKET = re.compile(rf"""{FUNCTION.name}=["']?([^\s<>="']+)["']?>*\Z""")
_LAST_TAG = re.compile(r"(?:<(?!/)[^<>]*|(?<!\S)[^\s<>]*)>\Z")
_WORD = re.compile(r"[\w.-]+")
_SHOUTED = re.compile("^[A-Z]+")
_PARAMETER_TAG = re.compile(rf"</?(?:{PARAMETER.any_spelling})\b")
_TAG_OF_CALL = re.compile(rf"{_PARAMETER_TAG.pattern}|</?(?:{FUNCTION.any_spelling}|{CALL.any_spelling})\b")
# <tool name="drop">    ction=drop>    <name>drop</name>
_NAMES_A_TOOL = re.compile(r"""(?:name|function|tool)["']? ?[:=]|=[\w.-]+>\Z|</(?:\w*name|tool)>\Z""")


class LostHead(NamedTuple):
    name: str
    is_sure: bool
    """It follows `function=`, where the mask checks the call too. Any other head is one only if the body fits."""


def lost_head(prose: str, first: Tag, tools: Tools) -> LostHead | None:
    """`first` begins a line and may begin a body. `prose` is what stands before it."""
    head = prose.rstrip().rpartition("\n")[2][-MAX_TAG:]
    if FUNCTION.open in head:  # that opener has been read already, as a mention
        return None
    opener = _OPENER_WITHOUT_BRACKET.search(head)
    if opener and (first.opens(Kind.PARAMETER) or first.ends(Kind.FUNCTION)):
        return LostHead(opener[1], is_sure="<" not in head)  # inside a tag, it is only junk to the mask
    names = [name for name in _names_in_last_tag(head, tools) if _opens_key_of(name, first, tools)]
    if len(names) == 1:
        return LostHead(names[0], is_sure=False)
    # After another tag of a call, this may be the rest of that call, and would run without its start.
    if _NAMES_A_TOOL.search(head) or _TAG_OF_CALL.search(prose.rstrip().removesuffix(f"{FUNCTION.stem}>")):
        return None
    name = only_tool(first, tools)
    return None if name is None else LostHead(name, is_sure=False)


def only_tool(first: Tag, tools: Tools) -> str | None:
    """The name of the only tool, if there is just one and `first` opens one of its keys."""
    name = next(iter(tools.signatures), "")
    return name if len(tools.signatures) == 1 and _opens_key_of(name, first, tools) else None


def _opens_key_of(name: str, tag: Tag, tools: Tools) -> bool:
    keys = tools.signatures[name].keys
    return tag.opens(Kind.PARAMETER) and tag.name_among(keys) in keys


def _names_in_last_tag(head: str, tools: Tools) -> set[str]:
    """`<commit fd="bash">`, `THObash>`."""
    tag = _LAST_TAG.search(head)
    if tag is None or _PARAMETER_TAG.match(tag[0]):
        return set()
    words = _WORD.findall(tag[0])
    return {*words, *(_SHOUTED.sub("", word) for word in words)} & tools.signatures.keys()
