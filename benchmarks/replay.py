"""Replay known replies through a drafter, with our corrections and without, and count the forward passes."""

import random
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

from benchmarks.conversations import Conversation, Reply
from benchmarks.engines import encode, tokenizer
from benchmarks.scripted import load_tokenizer
from benchmarks.scripted.vocabulary import END_OF_TURN
from benchmarks.served_grammar import served_turn
from benchmarks.suffix import Suffix
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.launch import CHAT_TEMPLATE
from hermes_xml.grammar import ToolError, read_tools
from hermes_xml.grammar.format.tags import CALL, PARAMETER, THINK
from hermes_xml.server.cpu.sequence import as_text
from hermes_xml.server.engine.draft_corrector import Corrector, PieceTokenizer, encode_signatures

DRAFTS = 3
KINDS = ("reasoning", "prose", "markup", "values")

Drafter = Callable[[int], list[int]]
"""The drafts after so many tokens of a reply."""

_ANY_QUESTION = [{"role": "user", "content": "Go on."}]
_CALL = re.compile(rf"{CALL.open}.*?(?:{CALL.close}\n?|\Z)", re.DOTALL)
_VALUE = re.compile(rf"{PARAMETER.open}[^>\n]*>\n(.*?)(?:\n{PARAMETER.close}|\Z)", re.DOTALL)


def replay(output: Sequence[int], drafter: Drafter, corrector: Corrector | None = None) -> list[int]:
    """The tokens of each pass: the drafts that were right, and one more. The first reads the prompt, and has no drafts.

    As under async scheduling, a correction is made before the tokens of the pass in flight are known.
    """
    passes, written = [1], [output[0]]
    while len(written) < len(output):
        drafts = drafter(len(written))
        if corrector:
            if correction := corrector.correction(2 * DRAFTS + 1):
                drafts = correction.apply(written, drafts)
            corrector.extend(written[corrector.length :])
        taken = []
        for draft, token in zip([*drafts, None], output[len(written) : len(written) + DRAFTS + 1], strict=False):
            taken.append(token)
            if draft != token:
                break
        written += taken
        passes.append(len(taken))
    return passes


class Tally:
    """Tokens and passes by kind of text, for conversations that are served one after another."""

    def __init__(self, acceptance: float) -> None:
        self.replies = 0
        self.tokens = Counter[str]()
        self.passes: dict[tuple[str, bool], dict[str, float]] = defaultdict(lambda: dict.fromkeys(KINDS, 0.0))
        """For each drafter, with our corrections or without. A pass is shared evenly among its tokens."""
        self.added_seconds = 0.0
        """What the corrections cost over the simulated head, whose own drafts cost next to nothing."""
        self._acceptance, self._chance = acceptance, random.Random(0)
        self._warm = Suffix()

    def serve(self, conversation: Conversation) -> None:
        signatures, history = _signatures(conversation), ""
        servers = {"fresh": Suffix(), "warm": self._warm}
        for addition, reply in zip(_prompt_additions(conversation), conversation.replies, strict=True):
            history += as_text(encode(addition))
            output, kinds = tokens_and_kinds(reply)
            whole = history + as_text(output)
            for name, server in servers.items():
                self._compare(
                    name, cache(partial(_from_suffix, server, whole, len(history))), output, kinds, signatures
                )
                server.remember(history, whole[len(history) :])
            self.added_seconds += self._compare("mtp", self._head(output), output, kinds, signatures)
            self.replies += 1
            self.tokens.update(kinds)
            history = whole

    def _compare(self, name: str, drafter: Drafter, output: list[int], kinds: list[str], signatures: str) -> float:
        """Returns the CPU time that the corrections added."""
        seconds = []
        for is_corrected in (False, True):
            corrector = Corrector(_piece_tokenizer(), signatures, 0) if is_corrected and signatures else None
            started = time.process_time()
            passes = replay(output, drafter, corrector)
            seconds.append(time.process_time() - started)
            shares = (1 / size for size in passes for _ in range(size))
            for kind, share in zip(kinds, shares, strict=True):
                self.passes[name, is_corrected][kind] += share
        return seconds[1] - seconds[0]

    def _head(self, output: list[int]) -> Drafter:
        """A simulated MTP head, which misses tokens at random."""
        guesses = [token if self._chance.random() < self._acceptance else token + 1 for token in output]
        return lambda length: guesses[length : length + DRAFTS]


def _from_suffix(server: Suffix, whole: str, prompt_length: int, length: int) -> list[int]:
    return server.drafts(whole[: prompt_length + length], DRAFTS)


def _signatures(conversation: Conversation) -> str:
    try:
        return encode_signatures(read_tools(conversation.tools), served_turn()) if conversation.tools else ""
    except ToolError as error:
        raise CommandError(f"{conversation.where}: {error}") from error


def _prompt_additions(conversation: Conversation) -> Iterator[str]:
    """What each prompt adds to the last one and its reply, in our chat template."""
    start = 0
    for reply in conversation.replies:
        text = tokenizer().apply_chat_template(
            conversation.messages[start : reply.position] or _ANY_QUESTION,
            None if start else conversation.tools,
            chat_template=CHAT_TEMPLATE.read_text(encoding="utf-8"),
            add_generation_prompt=True,
            enable_thinking=reply.starts_in_reasoning,
            tokenize=False,
        )
        yield f"\n{text}" if start else text
        start = reply.position + 1


def tokens_and_kinds(reply: Reply) -> tuple[list[int], list[str]]:
    """A token is of its first character's kind, and the stop token of the last character's."""
    kinds = kinds_of_characters(reply) or ["prose"]
    encoding = load_tokenizer("qwen").encode(reply.text + END_OF_TURN, add_special_tokens=False)
    return encoding.ids, [kinds[min(start, len(kinds) - 1)] for start, _ in encoding.offsets]


def kinds_of_characters(reply: Reply) -> list[str]:
    text, spans = reply.text, []
    answer_start = 0
    if reply.starts_in_reasoning or text.lstrip().startswith(THINK.open):
        answer_start = len("".join(text.partition(THINK.close)[:2]))
        spans.append(("reasoning", (0, answer_start)))
    for call in _CALL.finditer(text, answer_start):
        spans.append(("markup", call.span()))
        spans += [("values", value.span(1)) for value in _VALUE.finditer(text, *call.span())]
    kinds = ["prose"] * len(text)
    for kind, (start, end) in spans:
        kinds[start:end] = [kind] * (end - start)
    return kinds


@cache
def _piece_tokenizer() -> PieceTokenizer:
    return PieceTokenizer(encode, partial(tokenizer().decode, skip_special_tokens=False))
