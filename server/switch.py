"""Read an on-or-off setting. Apart from `options`, so that any vLLM process can do so without loading the grammar."""

_SWITCH = {"1": True, "true": True, "0": False, "false": False}


def read_switch(name: str, value: object) -> bool:
    try:
        return _SWITCH[str(value).lower()]
    except KeyError:
        raise ValueError(f"{name} must be one of {', '.join(_SWITCH)}, not {value!r:.80}") from None
