"""Experiments on a live server, for `hermes-xml probe`. None of them runs a tool."""
