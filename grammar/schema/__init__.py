"""Read tools' JSON Schemas as typed signatures, which both the mask and the parser work from."""
