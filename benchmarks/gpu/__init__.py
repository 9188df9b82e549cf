"""Checks and tokens a second on a CUDA card, with nothing to download: random weights, scripted tokens."""
