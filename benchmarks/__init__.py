"""Benchmarks and the scripted model. They run from a checkout and are not installed."""
