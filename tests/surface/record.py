"""Record what the user docs show of the code on the import path: `python -m tests.surface.record`.

Run it at a release, and after a break. Each line that it takes out needs an upgrade step in CHANGELOG.md.
"""

import re

from benchmarks.scripted import scripted_server
from tests.surface import commands, files, python_api, serving
from tests.surface.facts import save
from tests.surface.manual import is_shown

OFFLINE = (python_api.python_api, python_api.cause_codes, commands.commands, files.packaging, serving.variables)
LIVE = (serving.options, serving.problems_field, serving.metrics)

# A flag, or a Python name, member or parameter.
_NAME_IN_FACT = re.compile(r"--[\w-]+|(?<=[.(])(?!grammar|logits|parsing|server|self)\w+")


def shown(facts):
    return {name: value for name, value in facts.items() if all(map(is_shown, _NAME_IN_FACT.findall(name)))}


def record():
    for observe in OFFLINE:
        facts = observe()
        save(observe.__name__, facts if observe is files.packaging else shown(facts))
    with scripted_server() as server:
        for observe in LIVE:
            save(observe.__name__, observe(server))


if __name__ == "__main__":
    record()
