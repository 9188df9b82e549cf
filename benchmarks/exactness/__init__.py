"""Whether outputs are read rightly, valid calls pass the mask, and whatever passes is valid, beside stock vLLM."""
