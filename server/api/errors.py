"""What vLLM makes of an exception."""

from hermes_xml.server.symbols import find

_ERROR_RESPONSE = (
    "vllm.entrypoints.serve.exception_handling.error_response:create_error_response",
    "vllm.entrypoints.serve.utils.error_response:create_error_response",
    "vllm.entrypoints.utils:create_error_response",
)


def status_for(error: Exception) -> int:
    """The HTTP status with which vLLM answers it."""
    if create := find(*_ERROR_RESPONSE):
        return int(create(error).error.code)
    return 400 if isinstance(error, ValueError) else 500
