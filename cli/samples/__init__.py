"""Tools and conversations that the demo and the benchmarks send."""
