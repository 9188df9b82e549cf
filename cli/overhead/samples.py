"""The old place of these names."""

# ruff: noqa
# fmt: off
from hermes_xml.cli.samples.generated import *
