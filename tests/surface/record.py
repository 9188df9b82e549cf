"""Record the surface of the code on the import path. Run it at a release: `python -m tests.surface.record`."""

from unittest.mock import patch

from benchmarks.scripted import scripted_server
from hermes_xml.cli import launch
from tests.surface import commands, files, python_api, serving
from tests.surface.facts import save

OFFLINE = (
    python_api.python_api,
    python_api.cause_codes,
    commands.commands,
    commands.documented_commands,
    commands.offline_reports,
    files.packaging,
    files.deployment,
    serving.variables,
)
LIVE = (serving.options, serving.problems_field, serving.metrics, commands.live_reports)


def record():
    for observe in OFFLINE:
        save(observe.__name__, observe())
    with scripted_server() as server:
        for observe in LIVE:
            save(observe.__name__, observe(server))
    with patch.object(launch, "has_vllm", lambda: False):
        save("demo_report", commands.demo_report(commands.report("demo")))


if __name__ == "__main__":
    record()
