"""`hermes-xml check`: offline checks of tools, histories and chat templates."""
