"""The reasoning, in which a call is only text unless the turn ends on it."""

from hermes_xml.grammar.format.markup import CALL_OPENERS
from hermes_xml.grammar.format.tags import CALL, FUNCTION, THINK
from hermes_xml.parsing.calls.blocks import Block
from hermes_xml.parsing.causes import Finding
from hermes_xml.parsing.cursor import WHITE_SPACE, AnyOf, Cursor, Reads, Source
from hermes_xml.parsing.events import Event, Reasoning, Text
from hermes_xml.parsing.turn.answer import Answer

_CALL_CLOSERS = (f"\n{FUNCTION.close}", f">{FUNCTION.close}", f"\n{CALL.close}", "}" + CALL.close)
_CALL_BOUNDARY = AnyOf(*_CALL_CLOSERS, *CALL_OPENERS)


class ReasoningOutput:
    """An `Output` that holds calls while nothing but white space follows them. If anything does, they are text."""

    send = None
    runs_calls = False
    in_block = False
    in_quote = False

    def __init__(self, source: Source, events: list[Event], answer: Answer, split: bool) -> None:
        self._source = source
        self._events = events
        self._answer = answer
        self._split = split
        self._event = Reasoning if split else Text
        self._held: list[Block | str] = []
        self._last_run: list[Block] = []
        """The last blocks, with nothing but white space between them."""
        self._interrupted: Block | None = None

    @property
    def holds_call(self) -> bool:
        return any(isinstance(item, Block) and item.calls for item in self._held)

    def text(self, text: str) -> None:
        if self._held and not text.strip():
            self._held.append(text)
            return
        self._keep_as_text()
        self._events.append(self._event(text))

    def block(self, block: Block) -> None:
        if not self._held:
            self._last_run.clear()
        self._last_run.append(block)
        self._held.append(block)

    def mentioned(self, block: Block) -> None:
        """The reasoning may speak of any call."""

    def remark(self, finding: Finding, end: int) -> None:
        """The reasoning may hold any markup."""

    def close(self, cursor: Cursor, forced_at: int | None) -> Reads[None]:
        """The cursor is just past </think>. `forced_at` is where the mask began to force that, if it did."""
        run = self._last_run
        if forced_at is not None and run and not self._source.slice(run[-1].end, forced_at).strip():
            self._interrupted = next((block for block in run if block.calls), None)
        cut = next((item for item in self._held if isinstance(item, Block) and item.is_cut), None)
        if cut:
            self._keep_as_text()
        if not self._split and self._held:
            self._held.append(THINK.close)
        elif not self._split:
            self._events.append(Text(THINK.close))
        if cut and cut.finding and (tail := (yield from _tail_of_call(cursor))) is not None:
            self._events.append(self._event(tail))
            self._answer.report(cut.finding._replace(expected=f"the call's end before {THINK.close}"), cursor.offset)
            self._answer.lose_call(cut.start, cut.unfinished)

    def give_way(self) -> None:
        """The answer holds something. Calls that the model was kept from ending its turn on are then lost."""
        self._keep_as_text()
        if block := self._interrupted:
            call = block.calls[0]
            self._answer.report(
                Finding("cut_call", block.start, f"no forced {THINK.close} after it", call.name), block.end
            )
            self._answer.lose_call(block.start, call)

    def _keep_as_text(self) -> None:
        for item in self._held:
            text = item if isinstance(item, str) else self._source.slice(item.start, item.end)
            self._events.append(self._event(text))
        self._held.clear()

    def end_turn(self, cut: bool) -> None:
        """Deliver the calls that the turn ended on. In a cut turn the model might yet have dropped them."""
        self._answer.before_first = None
        for item in self._held:
            if isinstance(item, str):
                if item.strip():
                    self._events.append(Text(item))
            elif cut and item.calls:
                self._events.append(self._event(self._source.slice(item.start, item.end)))
                self._answer.report(
                    Finding("cut_call", item.start, "the end of the turn", item.calls[0].name), item.end
                )
            else:
                for call in item.calls:
                    call.note("call_in_reasoning", item.start, f"{THINK.close} before the call")
                self._answer.block(item)


def _tail_of_call(cursor: Cursor) -> Reads[str | None]:
    """Read the rest of a call that </think> interrupted, as a budget's does.

    It is None if the model gave the call up, and empty if the turn was cut before that showed.
    """
    start = cursor.offset
    closer = (yield from cursor.sees(FUNCTION.close)) or (yield from cursor.skip_to(_CALL_BOUNDARY))
    if closer is None or closer in CALL_OPENERS:
        cursor.seek(start)
        return "" if closer is None and cursor.cut else None
    cursor.advance(len(closer))
    end = cursor.offset
    yield from cursor.skip(WHITE_SPACE)
    if not (yield from cursor.take(CALL.close)):
        cursor.seek(end)
    return cursor.since(start)
