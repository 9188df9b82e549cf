"""The old place of these names."""

# ruff: noqa
# fmt: off
from hermes_xml.cli.client.timing import *
from hermes_xml.cli.client.server import Server
TimedServer = Server
