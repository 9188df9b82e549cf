"""Where the plugin meets vLLM: the parser classes that it loads, and the hooks around its own code."""
