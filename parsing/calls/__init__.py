"""Read one block of markup as calls."""
