"""The old place of these names."""

# ruff: noqa
# fmt: off
from hermes_xml.cli.bench.report import *
from hermes_xml.cli.machine import *
from hermes_xml.cli.tables import *
