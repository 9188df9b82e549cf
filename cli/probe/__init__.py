"""`hermes-xml probe`: experiments on a live server. None of them runs a tool."""
