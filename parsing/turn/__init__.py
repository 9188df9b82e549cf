"""Read a turn's prose and reasoning, and decide which of the calls in them are delivered."""
