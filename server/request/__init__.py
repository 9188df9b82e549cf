"""From a request to its plan and its grammar."""
