"""How much work a request's tools may cause. They are a stranger's input, and a slow step holds up other requests.

The weights by which work is counted stand beside the code that counts it.
"""

from typing import NamedTuple

# Past these, the tools cannot be used.
MAX_TOOLS = 1024
MAX_SCHEMA_CHARS = 4_000_000
MAX_DEPTH = 64  # a schema is read by recursion

# The toolsets that are kept for later requests.
CACHE_CHARS = 4 * MAX_SCHEMA_CHARS
CACHE_ENTRIES = 128

# Combinators can describe exponentially many shapes. Past these, a shape allows more than its schema.
MAX_BRANCHES = 64
MAX_NESTING = 100  # references and combinators are followed by recursion
MAX_MIXED = 3  # of this many objects in an `anyOf`, every mix is a branch
MAX_COMPARED_MEMBERS = 10_000  # two enums are compared pair by pair

# The check of a finished call. A step is one keyword on one value.
STEPS_FOR_CALL = 30_000
STEPS_FOR_REQUEST = 2 * STEPS_FOR_CALL  # one costly call leaves the others as many again
MAX_TAGS = 64  # a longer enum is too slow to search for each branch of a union
MAX_MISFITS = 8  # enough to mend a call by

# A search for a pattern may take exponential time, and its compile has no timeout.
SECONDS_FOR_SEARCH = 0.02
SECONDS_FOR_SEARCHES = 0.2
MAX_PATTERN_LENGTH = 2_000
MAX_RESPELLED_LENGTH = 8_000
MAX_UNROLLED = 20_000
MAX_DEFINITION_LENGTH = 8_000  # a custom tool's grammar is parsed by lark, in Python

# An object has a rule for each set of its keys, so n keys take 2**n.
MAX_TRACKED = 6  # a larger object tracks only its required keys
MAX_REQUIRED = 10
FEW_REQUIRED = 4  # what an object tracks when its required keys are too many
KEY_SETS = 40_000  # the allowance that a request's objects of many required keys share
SPARE_KEY_SETS = 2_500  # the same past the budget, where the rest track a few and keep their types
STRICT_KEYS = (MAX_REQUIRED, MAX_TRACKED, 3)
"""How many required keys a strict tool's object takes in any order: the first with which the strict tools fit."""
MAX_AMBIGUOUS = 4
"""An untyped required key is also "any key", so the matcher follows each set of them that it could have taken as
required. Past this many that slows its steps, and the other keys are spelled out as a complement."""

# A value's rules grow with these. Past them, the keyword is relaxed.
MAX_ITEMS = 128  # xgrammar unrolls a rule's repeat
MAX_COUNTED = 4096  # characters of a string
MAX_DIGITS = 24  # a bound's expression has a choice at each digit
MAX_ENUM_CHARS = 100_000  # each is tried against the vocabulary
MAX_PATH = 200  # the path in a report grows without end in a recursive schema


class PatternSize(NamedTuple):
    """How large a pattern for the mask may be: in characters, in nodes of its graph, and in states."""

    length: int = 1_000
    nodes: int = 600
    states: int = 100
    long_repeats: bool = True
    """Without it, a repeat with an upper bound above LONG_REPEAT has none."""


# A pattern's automaton may grow exponentially, and each state is a rule. A step is about half a microsecond.
USUAL_PATTERN = PatternSize()
GRAMMAR_PATTERN = PatternSize(length=MAX_PATTERN_LENGTH, nodes=1_200, states=250)  # a whole grammar, written out
LONG_REPEAT = 32
MAX_PATTERNS = 128
MAX_GRAMMARS = 8
STEPS_FOR_PATTERN = 500_000
STEPS_FOR_PATTERNS = 2_000_000
MILLISECONDS_FOR_PATTERN = 1_000  # as estimated for xgrammar's compile
MILLISECONDS_FOR_PATTERNS = 5_000

# A grammar's budget, in the units of rules/rule_book.py.
COST_LIMIT = 41_000  # GitHub's 117 tools cost about three quarters of it
LEAST_BESIDE_STRICT = COST_LIMIT // 5  # strict tools are never relaxed, and must leave the others something
MAX_FOR_CLOSED_NAMES = 2 * COST_LIMIT // 3  # past it, the names would leave too little for the parameters
MAX_WRITTEN = 4 * COST_LIMIT  # rules that are tried and not kept take time too
MAX_UNBUDGETED_STRICT = 10 * COST_LIMIT  # with no budget, the sets of keys must still fit in memory
