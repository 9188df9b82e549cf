"""What the benchmark asks a model to write. Each prompt spells its answer out, so that both modes write the same."""

from dataclasses import dataclass

from hermes_xml.cli.json_types import Json
from hermes_xml.cli.samples import TOOLS, WRITE_FILE, generate_code

WORK_TOOLS = [*TOOLS, WRITE_FILE]

_CODE = generate_code(1200)
_PROSE = (
    "A timer counts down and rings once, so it suits a pan on the stove or a short rest. Heating is slower: a room "
    "needs about half an hour to warm up, and it is best set before you come home. Lights answer at once. None of "
    "these needs changing just now, so I have left everything as it was."
)


@dataclass(frozen=True)
class Workload:
    prompt: str
    max_tokens: int
    calls: tuple[tuple[str, Json], ...] = ()
    """The calls that the prompt asks for."""
    prose: str = ""


WORKLOADS = {
    "short": Workload("Start a timer for twelve minutes.", 128, (("start_timer", {"minutes": 12}),)),
    "parallel": Workload(
        "Do all three at once: switch the bedroom light on, heat the office to 21 degrees, start a 40 minute timer.",
        256,
        (
            ("switch_light", {"room": "bedroom", "on": True}),
            ("set_heating", {"room": "office", "degrees": 21}),
            ("start_timer", {"minutes": 40}),
        ),
    ),
    "file": Workload(
        f"Write exactly this to the file rows.py:\n\n{_CODE}",
        768,
        (("write_file", {"path": "rows.py", "content": _CODE}),),
    ),
    "prose": Workload(f"Call no tool. Repeat this word for word:\n\n{_PROSE}", 256, prose=_PROSE),
}
