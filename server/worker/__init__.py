"""What runs in vLLM's workers, which apply the mask and sample."""
