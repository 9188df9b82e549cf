"""The old place of these names."""
# ruff: noqa
# fmt: off
