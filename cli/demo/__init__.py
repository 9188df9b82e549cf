"""`hermes-xml demo`: a small real model calls tools, with the mask off and on."""
