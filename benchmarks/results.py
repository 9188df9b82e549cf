"""What the benchmark scripts share: where results go, and how a script ends."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.terminal import printable

RESULTS = Path(__file__).resolve().parents[1] / "build" / "bench"


def publish(name: str, result: object, markdown: str) -> None:
    RESULTS.mkdir(parents=True, exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps(result, indent=2))
    (RESULTS / f"{name}.md").write_text(markdown + "\n", encoding="utf-8")
    print(markdown)
    print(f"\nSaved as {RESULTS / name}.json and .md", file=sys.stderr)


def run_script(main: Callable[[], int | None]) -> NoReturn:
    try:
        sys.exit(main())
    except CommandError as error:
        print(printable(str(error)), file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
