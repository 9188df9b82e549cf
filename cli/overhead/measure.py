"""The old place of these names."""

# ruff: noqa
# fmt: off
from hermes_xml.cli.bench.measure import *
