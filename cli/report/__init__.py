"""`hermes-xml report`: what went wrong on a server, from its captures and its logs."""
