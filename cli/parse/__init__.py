"""`hermes-xml parse`: show the calls in a raw output, and point at each repair and failure."""
