"""What a scripted model tries, and what the client must get. Its first text wins wherever the mask allows it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tests.samples import CLOCK_CALL, GOOD, GOOD_CALL, STRICT_TIDE, THOUGHT, TIDE, call, tool

LEVELS = ("off", "form", "types", "schema")


@dataclass
class Scenario:
    texts: list
    calls: list
    request: dict = field(default_factory=dict)
    content: str | None = ""
    reasoning: str | None = "Hm."
    cut: bool = False
    causes: str | None = ""
    """The causes that the reply lists, with spaces between. None leaves that open, as for content and reasoning."""
    refused: int = 0
    """How many refusals follow the calls."""


def answer(*texts):
    return [THOUGHT + text for text in texts]


def level(name):
    return {"vllm_xargs": {"hermes_xml_constrain": name}}


CLOCK_TEXT = call("clock")
NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}
HIDDEN = {"include_reasoning": False}
REQUIRED = {"choice": "required"}
TYPES = level("types")
DRIFTED = GOOD.replace("<parameter=port>", "<parameter port>")
XML_FILE = '<ports>\n<parameter name="a">\n1\n</parameter>\n<parameter name="b">\n2\n</parameter>\n</ports>'

# These need no option of vLLM's own, so they run on every route.
ON_EVERY_ROUTE = {
    "a call": Scenario(answer(GOOD), [GOOD_CALL]),
    "prose": Scenario(answer("High water is at six."), [], content="High water is at six."),
    "prose around calls": Scenario(
        answer(f"A.\n{GOOD}\nB.\n{CLOCK_TEXT}\nC."), [GOOD_CALL, CLOCK_CALL], content="A.B.C."
    ),
    "drift": Scenario(answer(DRIFTED, GOOD), [GOOD_CALL], causes="steered_markup"),
    "a wrong type": Scenario(
        answer(call("tide", port="Ely", days=2.5), GOOD), [("tide", {"port": "Ely", "days": 2.5})], causes="wrong_type"
    ),
    "a file with closers": Scenario(answer(call("tide", port=XML_FILE)), [("tide", {"port": XML_FILE})], causes=None),
    **{
        f"a value that holds a call's end, {choice}": Scenario(
            answer(call("tide", port="So:\n</parameter>\n</function>\n</tool_call>\nNo more.")),
            [],
            {"choice": choice},
            content=None,
            causes="doubtful_call stray_markup",
            refused=1,
        )
        for choice in ("auto", "required", "tide")
    },
    "a turn that would end in a value": Scenario(answer(GOOD.partition("ly")[0]), [], causes=None, refused=1),
    "required": Scenario(answer("No.", GOOD), [GOOD_CALL], REQUIRED, content=None, causes="steered_markup"),
    "named": Scenario(answer(CLOCK_TEXT, GOOD), [GOOD_CALL], {"choice": "tide"}, causes="steered_key"),
    "none": Scenario(answer(GOOD), [], {"choice": "none"}, content=GOOD),
    "no tools": Scenario(answer(GOOD), [], {"tools": None}, content=GOOD),
    "no tools, cut in reasoning": Scenario(answer("No."), [], {"tools": None, "limit": 3}, cut=True),
    "a call in reasoning": Scenario(
        [f"Hm.\n{DRIFTED}", f"Hm.\n{GOOD}"], [GOOD_CALL], causes="call_in_reasoning steered_markup"
    ),
    **{
        f"a cut call, {choice}": Scenario(
            answer(call("tide", port="Ely" * 99)),
            [],
            {"limit": 60, "choice": choice},
            cut=True,
            causes="cut_call",
            refused=1,
        )
        for choice in ("auto", "required", "tide")
    },
    "a whole call, then a cut one": Scenario(
        answer(f"{CLOCK_TEXT}\n{call('tide', port='Ely' * 99)}"),
        [CLOCK_CALL],
        {"limit": 99},
        cut=True,
        causes="cut_call",
        refused=1,
    ),
}


class Slip(NamedTuple):
    text: str
    as_written: tuple
    cause: str
    """What the parser says where the mask lets it pass."""
    enforced_from: str
    override: str
    """What it says from that level on."""


SLIPS = {
    "name": Slip(call("tidal", port="Ely"), ("tidal", {"port": "Ely"}), "undeclared_tool", "schema", "steered_key"),
    "type": Slip(
        call("tide", port="Ely", days="three"),
        ("tide", {"port": "Ely", "days": "three"}),
        "wrong_type",
        "types",
        "steered_value",
    ),
    "bound": Slip(
        call("tide", port="Ely", days=30),
        ("tide", {"port": "Ely", "days": 30}),
        "invalid_value",
        "schema",
        "steered_value",
    ),
    "missing key": Slip(call("tide", days=3), ("tide", {"days": 3}), "missing_key", "types", "steered_key"),
}
DRIFTS = {
    "spaced opener": DRIFTED,
    "bracketed opener": GOOD.replace("<parameter=port>", "<parameter<port>>"),
    "opener after a string": GOOD.replace("<parameter=days>", "<parameter days>"),
    "attribute": GOOD.replace("<function=tide>", '<function name="tide">'),
    "no wrapper": GOOD.removeprefix("<tool_call>\n").removesuffix("\n</tool_call>"),
    "glued closer": GOOD.replace("Ely\n", "Ely"),
    "JSON body": '<tool_call>\n{"name": "tide", "arguments": {"port": "Ely", "days": 3}}\n</tool_call>',
    "function line": '<tool_call>\nfunction: tide\narguments: "{\\"port\\": \\"Ely\\", \\"days\\": 3}"\n</tool_call>',
}
REPAIRS = dict.fromkeys(DRIFTS, "drifted_opener") | {
    "bracketed opener": "drifted_opener layout",
    "no wrapper": "missing_wrapper missing_closer",
    "glued closer": "layout",
    "JSON body": "json_call",
    "function line": "json_call",
}
# The mask cannot steer these, or need not: the parser repairs them at every level.
UNSTEERED = ("no wrapper", "glued closer")

ON_CHAT = {
    "reordered keys": Scenario(answer(call("tide", days=3, port="Ely")), [GOOD_CALL]),
    "tags in a value": Scenario(
        answer(call("tide", port=" <b></think></parameter> é\n")), [("tide", {"port": " <b></think></parameter> é\n"})]
    ),
    "a cut call that streams": Scenario(
        answer(call("tide", port="Ely" * 99)),
        [],
        {"limit": 60, "vllm_xargs": {"hermes_xml_whole_calls": 0}},
        cut=True,
        causes="cut_call",
        refused=1,
    ),
    "a tool that cannot be written": Scenario(
        answer(GOOD), [GOOD_CALL], {"tools": [tool("a>b", {}), TIDE]}, causes="unwritable_tool"
    ),
    "one call only": Scenario(
        answer(f"{GOOD}\n{CLOCK_TEXT}"), [GOOD_CALL], {"parallel_tool_calls": False}, causes="steered_markup"
    ),
    "an unenforceable schema beside a good one": Scenario(
        answer(f"{call('odd', code='aa')}\n{call('tide', port='Ely', days=30)}", f"{call('odd', code='aa')}\n{GOOD}"),
        [("odd", {"code": "aa"}), GOOD_CALL],
        {"tools": [tool("odd", {"code": {"type": "string", "pattern": r"^(a)\1$"}}), TIDE], **level("schema")},
        causes="steered_value",
    ),
    "thinking off": Scenario([DRIFTED, GOOD], [GOOD_CALL], NO_THINKING, reasoning="", causes="steered_markup"),
    "thinking off, required": Scenario(
        ["No.", GOOD], [GOOD_CALL], NO_THINKING | REQUIRED, reasoning="", causes="steered_markup"
    ),
    "hidden reasoning": Scenario(answer(DRIFTED, GOOD), [GOOD_CALL], HIDDEN, reasoning="", causes="steered_markup"),
    "hidden reasoning, required": Scenario(answer(GOOD), [GOOD_CALL], HIDDEN | REQUIRED, reasoning=""),
    "an end of turn in reasoning, required": Scenario(
        ["Hm.", *answer(GOOD)], [GOOD_CALL], REQUIRED, causes="steered_markup"
    ),
    "a call in reasoning, required": Scenario([f"Hm.\n{GOOD}"], [GOOD_CALL], REQUIRED, causes=None),
    "a dropped draft": Scenario(
        [f"Hm.\n{CLOCK_TEXT}\nNo.\n</think>\n\nSix."], [], content="Six.", reasoning=f"Hm.\n{CLOCK_TEXT}\nNo."
    ),
    "a dropped draft, required": Scenario(
        [f"Hm.\n{CLOCK_TEXT}\nNo.{rest}" for rest in ("", "\n</think>\n\n", f"\n</think>\n\n{GOOD}")],
        [GOOD_CALL],
        REQUIRED,
        causes="steered_markup",
        reasoning=f"Hm.\n{CLOCK_TEXT}\nNo.",
    ),
    "a named tool, and then another": Scenario(
        answer(f"{call('tide', port='a </function> b')}\n{CLOCK_TEXT}"),
        [("tide", {"port": "a </function> b"})],
        {"choice": "tide"},
        causes="surplus_call",
    ),
    "a dropped draft, one call only": Scenario(
        [f"Hm.\n{CLOCK_TEXT}\nNo.\n</think>\n\n{GOOD}"], [GOOD_CALL], {"parallel_tool_calls": False}, reasoning=None
    ),
}

for kind, slip in SLIPS.items():
    texts = answer(slip.text, GOOD, call("tide", days=3, port="Ely"))
    for name in LEVELS:
        passes = LEVELS.index(name) < LEVELS.index(slip.enforced_from)
        calls, causes = ([slip.as_written], slip.cause) if passes else ([GOOD_CALL], slip.override)
        ON_CHAT[f"a wrong {kind} at {name}"] = Scenario(texts, calls, level(name), causes=causes)
    strict = {"tools": [STRICT_TIDE]}
    ON_CHAT[f"a wrong {kind}, strict at types"] = Scenario(texts, [GOOD_CALL], strict | TYPES, causes=slip.override)
    if kind != "name":
        ON_CHAT[f"a wrong {kind}, strict"] = Scenario(texts, [], strict, causes=slip.cause, refused=1)
for drift, text in DRIFTS.items():
    for name, request in (*((name, level(name)) for name in LEVELS), ("strict", {"tools": [STRICT_TIDE]})):
        causes = REPAIRS[drift] if name == "off" or drift in UNSTEERED else "steered_markup"
        ON_CHAT[f"{drift}, {name}"] = Scenario(answer(text, GOOD), [GOOD_CALL], request, causes=causes)

# Each token of this vocabulary is one byte, so these put </think> at every place among three drafts, twice over.
for length in range(8):
    lead = f"H{'m' * length}.</think>"
    ON_CHAT[f"</think> after {length + 2} tokens"] = Scenario(
        [lead + DRIFTED, lead + GOOD], [GOOD_CALL], reasoning=f"H{'m' * length}.", causes="steered_markup"
    )

# The budget runs out in a call in the reasoning, and the model then makes the real one.
_SECOND_THOUGHTS = f"Let me see.\n{call('tide', port='Wells-next-the-Sea', days=12)}\nOr not.\n</think>\n\n{GOOD}"
for place, budget in {"prose": 5, "markup": 20, "a key": 44, "a string": 55, "a number": 96}.items():
    for choice in ("auto", "required"):
        ON_CHAT[f"a budget that ends in {place}, {choice}"] = Scenario(
            [_SECOND_THOUGHTS],
            [GOOD_CALL],
            {"thinking_token_budget": budget, "choice": choice},
            reasoning=None,
            causes=None,
        )
