"""The old place of these names."""

# ruff: noqa
# fmt: off
from hermes_xml.cli.json_types import *
from hermes_xml.cli.chat_shapes import *
