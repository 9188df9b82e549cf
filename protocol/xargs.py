"""What any vLLM process may need of the settings. It is apart from `options`, which loads the grammar."""

CONTEXT_ID = "hermes_xml_context"
"""The one key of ours in `vllm_xargs` that is no option. The server sets it."""

_SWITCH = {"1": True, "true": True, "0": False, "false": False}


def read_switch(name: str, value: object) -> bool:
    try:
        return _SWITCH[str(value).lower()]
    except KeyError:
        raise ValueError(f"{name} must be one of {', '.join(_SWITCH)}, not {value!r:.80}") from None
