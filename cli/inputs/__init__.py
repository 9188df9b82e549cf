"""Readers of the files that commands take: tools, requests, captures and chat templates."""
