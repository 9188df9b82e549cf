"""Whether a chat template teaches this format, and renders a request, as the server would judge it."""

from collections.abc import Iterator

from hermes_xml.cli.check.finding import CheckFinding
from hermes_xml.cli.inputs.templates import NamedTemplate
from hermes_xml.protocol.chat_template import RenderError, template_faults
from hermes_xml.protocol.view import View


def check_template(named: NamedTemplate, view: View | None) -> Iterator[CheckFinding]:
    faults = list(template_faults(named.template, view.template_options if view else {}))
    yield from (CheckFinding("error", fault.code, named.name, fault.message) for fault in faults)
    fails_on_any_request = any(fault.code == "template_fails" for fault in faults)
    if view and view.messages and not fails_on_any_request:
        try:
            named.prompt_for(view)
        except RenderError as error:
            yield CheckFinding("error", "template_fails", named.name, f"it fails on this request: {error}")
