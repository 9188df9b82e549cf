"""Small requests in the shapes that agents send, and a template as fussy as Qwen's."""

from hermes_xml.cli.launch import CHAT_TEMPLATE
from hermes_xml.protocol.routes import CHAT, MESSAGES, RESPONSES
from tests.samples import TIDE

PLAIN_TEMPLATE = CHAT_TEMPLATE.read_text(encoding="utf-8")
_GUARDS = """
{%- if enable_thinking is not false and reasoning_effort | default('low') not in ('low', 'medium', 'xhigh') -%}
    {{- raise_exception('no such effort') -}}
{%- elif not messages | selectattr('role', 'eq', 'user') | list -%}
    {{- raise_exception('no question') -}}
{%- endif -%}
{%- for message in messages -%}
    {%- if message.role not in ('user', 'assistant', 'tool') and not (loop.first and message.role == 'system') -%}
        {{- raise_exception('no instructions here') -}}
    {%- elif message.content and message.content is not string -%}
        {%- for part in message.content -%}
            {{- '' if part.type == 'text' else raise_exception('only text, please') -}}
        {%- endfor -%}
    {%- endif -%}
{%- endfor -%}
"""
_REASONING = "{%- set reasoning ="
_CUT = "{%- set text = text if message.reasoning_content is string else text.split('</think>')[-1] -%}"
FUSSY_TEMPLATE = _GUARDS + PLAIN_TEMPLATE.replace("'developer'", "'system'").replace(_REASONING, _CUT + _REASONING)

FLAT_TIDE = {"type": "function", **TIDE["function"]}
MESSAGES_TIDE = {"name": "tide", "input_schema": TIDE["function"]["parameters"]}
TIDES = {CHAT: TIDE, RESPONSES: FLAT_TIDE, MESSAGES: MESSAGES_TIDE}
GRAMMAR = {"syntax": "lark", "definition": 'start: "begin\\n" LINE+ "end"\nLINE: /\\+.*\\n/'}
PATCH = {"type": "custom", "name": "patch", "description": "Edit files.", "format": {"type": "grammar", **GRAMMAR}}
PATCH_TEXT = 'begin\n+say "é\\n"\nend'
NOTE = {"type": "custom", "name": "note", "description": "Keep a note."}
SEA = {"type": "namespace", "name": "sea", "description": "The sea.", "tools": [FLAT_TIDE, NOTE]}


def say(role, text):
    return {"role": role, "content": text}


def tide_call(arguments='{"port": "Ely"}'):
    call = {"id": "call00001", "type": "function", "function": {"name": "tide", "arguments": arguments}}
    return {"role": "assistant", "content": "", "reasoning_content": "Look it up.", "tool_calls": [call]}


def result(content):
    return {"role": "tool", "tool_call_id": "call00001", "content": content}


REFERENCE = {"type": "tool_reference", "name": "tide"}
# Each request of an agent's loop adds one of these lists to the last.
GROWING_CONVERSATION = [
    [say("system", "RULE 1"), say("system", "RULE 2"), say("user", "When?"), say("system", "RULE 3")],
    [tide_call(), result("06:10"), say("system", "RULE 4")],
    [tide_call(), result([REFERENCE])],
    [say("system", "RULE 5"), say("system", "RULE 6")],
    [tide_call(), result("06:20")],
]
