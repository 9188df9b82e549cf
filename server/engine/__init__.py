"""What runs in vLLM's engine core, which computes the mask and schedules each step."""
