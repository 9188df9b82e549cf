"""Captures: one JSON file for each turn that went wrong. Nothing here needs vLLM."""
