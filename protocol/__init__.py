"""Requests of the three APIs as plain JSON: their options and tools, their rewrites, and the chat template.

Nothing here needs vLLM, so the commands read a request as the server does.
"""

__all__: list[str] = []
