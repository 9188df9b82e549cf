"""Correct vLLM's drafts where a call's markup is certain. docs/drafts.md says how to use it.

`start_up` decides whether a server does so. In its API server `sending` sends each request's `signatures` along; in its
engine the `scheduler` follows the request with a `corrector`; and its `worker` applies each `correction` on the device.
"""

__all__: list[str] = []

METHOD = "hermes_xml"
SCHEDULER = f"{__name__}.scheduler.CorrectingScheduler"
