"""Find where the mask overrode the model, and tell the parser.

`worker` compares the model's top token with the mask. `engine` passes what it found on with the request's tokens, and
`api` takes that off again and turns it into offsets in the text.
"""

LOSS = "overrides and closed reasoning are not reported"
IN_API, IN_ENGINE = "overrides in the API server", "overrides in the engine"

CARRIER_KEY = "hermes_xml_overrides"
"""In `EngineCoreOutput.kv_transfer_params`, the one field of every version that takes any data."""
