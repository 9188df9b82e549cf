"""From the engine's output to vLLM's messages, the log and the metrics."""
