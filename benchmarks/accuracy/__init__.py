"""How often a model's call is right, fails loudly or is valid but wrong, at each level."""
