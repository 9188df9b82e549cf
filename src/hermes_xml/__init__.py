"""Grammar-constrained Hermes-XML tool calls for vLLM. Each subpackage is a link to a folder at the repository's top."""

__all__ = ["__version__"]

__version__ = "0.1.0"
