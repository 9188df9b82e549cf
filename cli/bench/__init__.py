"""`hermes-xml bench`: what the mask costs on a live server, and what drafts gain."""

from hermes_xml.cli.arguments import positive as positive
