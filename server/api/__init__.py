"""The API server's side: the parser classes that vLLM loads, and the patches along a request's way."""
