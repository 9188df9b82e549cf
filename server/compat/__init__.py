"""What older vLLMs need. A file is named for the last version that needs it, and for the process that it patches."""
