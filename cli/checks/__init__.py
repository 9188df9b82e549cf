"""Offline checks of tools, histories and chat templates. Each yields findings."""
