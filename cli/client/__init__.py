"""The one HTTP client, and what it makes of a reply."""
