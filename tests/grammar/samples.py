"""Hypothesis strategies for schemas, each with a strategy for its valid values."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from hermes_xml.grammar.format.markup import GLUED_OPENERS, SPECIAL_TOKEN_PREFIXES, VALUE_EXCLUDES


def seeded(examples):
    return settings(
        max_examples=examples, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )


FRAGMENTS = [
    *("<tool_call>", "</tool_call>", "<function=f>", "</function>", "<parameter=z>", "</parameter>", "<parameter z>"),
    *("<think>", "</think>", "</parameters>", "<a>", "</a>", "<", "</", ">", "\n", "\n", "\r\n", " ", "\t"),
    *("`", "```", '"', "\\", "{", "}", "a", "7", "null", "é", "潮", "😀"),
]
KEYS = st.sampled_from(["a", "b", "path", "-i", "file.glob", "größe", "two words", "name", "function", "x_1"])


def writable(text):
    """The format has no escape: docs/format.md lists what a string cannot hold."""
    framed = f"\n{text}\n</paramet"
    return not any(part in framed for part in (*VALUE_EXCLUDES, *GLUED_OPENERS, *SPECIAL_TOKEN_PREFIXES))


TEXTS = (st.lists(st.sampled_from(FRAGMENTS), max_size=8).map("".join) | st.text(max_size=8)).filter(writable)
FLOATS = st.floats(allow_nan=False, allow_infinity=False)


@st.composite
def _bounded(draw):
    integer = draw(st.booleans())
    numbers = st.integers(-3000, 3000) if integer else st.decimals(-3000, 3000, places=3).map(float)
    low, high = sorted(draw(st.tuples(numbers, numbers)))
    values = st.integers(low, high) if integer else st.floats(low + 0.0, high + 0.0).map(lambda value: value + 0.0)
    return {"type": "integer" if integer else "number", "minimum": low, "maximum": high}, values


@st.composite
def _enums(draw):
    members = draw(st.lists(st.text('aé "\\/', max_size=3) | st.integers(0, 9), min_size=1, max_size=4, unique=True))
    members = [member for member in members if member != '""'] or ["a"]
    return {"enum": members}, st.sampled_from(members)


LEAVES = st.one_of(
    st.just(({"type": "string"}, TEXTS)),
    st.just(({"type": "string"}, TEXTS)),
    st.just(({"type": "integer"}, st.integers())),
    st.just(({"type": "number"}, FLOATS)),
    st.just(({"type": ["boolean", "null"]}, st.booleans() | st.none())),
    st.just(({"type": "string", "pattern": r"^[a-c]+-\d{2}$"}, st.from_regex(r"[a-c]+-[0-9]{2}", fullmatch=True))),
    st.just(({"type": "string", "minLength": 1, "maxLength": 6}, st.text("ab\né", min_size=1, max_size=6))),
    _bounded(),
    _enums(),
)


@st.composite
def objects(draw, children, max_keys=4):
    members = draw(st.dictionaries(KEYS, children, min_size=1, max_size=max_keys))
    required = draw(st.lists(st.sampled_from(list(members)), unique=True))
    schema = {"type": "object", "properties": {key: item for key, (item, _) in members.items()}, "required": required}
    values = st.fixed_dictionaries(
        {key: members[key][1] for key in required},
        optional={key: values for key, (_, values) in members.items() if key not in required},
    )
    return schema, values.flatmap(lambda value: st.permutations(list(value.items())).map(dict))


def _containers(children):
    arrays = children.map(lambda c: ({"type": "array", "items": c[0], "maxItems": 3}, st.lists(c[1], max_size=3)))
    optional = objects(children).map(lambda c: ({"anyOf": [c[0], {"type": "null"}]}, c[1] | st.none()))
    return arrays | objects(children) | optional


PARAMETERS = objects(st.recursive(LEAVES, _containers, max_leaves=4), max_keys=8)


@st.composite
def valid_calls(draw):
    """A tool's schema and arguments that fit it."""
    schema, arguments = draw(PARAMETERS)
    return schema, draw(arguments)
