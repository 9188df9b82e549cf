"""The rewrites that a request would get from the server."""

from contextlib import suppress
from typing import NamedTuple

from hermes_xml.cli.inputs.requests import Request
from hermes_xml.cli.inputs.templates import NamedTemplate
from hermes_xml.protocol.routes import RequestError
from hermes_xml.protocol.view import QWEN_TEMPLATES, conversation_of


class AppliedRewrite(NamedTuple):
    name: str
    where: str
    reason: str


def rewrites_of(request: Request, named: NamedTemplate | None, where: str) -> list[AppliedRewrite]:
    """With no template, those that one of Qwen's would need."""
    rewrites = request.view.rewrites
    with suppress(RequestError):  # a malformed message, which the check of a template reports
        rewrites += conversation_of(request.view, named.template.unsupported if named else QWEN_TEMPLATES).applied
    return [AppliedRewrite(rewrite.name, where, rewrite.reason) for rewrite in rewrites]
