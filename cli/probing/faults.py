"""The old place of these names."""

# ruff: noqa
# fmt: off
from hermes_xml.cli.client.completion import *
from hermes_xml.cli.client.faults import *
