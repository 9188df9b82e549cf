"""`hermes-xml bench`: what the mask costs on a live server, and what drafts gain."""
