"""A steered call can be refused only where overrides are seen. Elsewhere the setting must not seem to hold."""

from typing import Any

from hermes_xml.protocol.options import Options
from hermes_xml.protocol.routes import RequestError
from hermes_xml.server.extra_args import Report
from hermes_xml.server.overrides import IN_API, IN_ENGINE
from hermes_xml.server.patch import is_patched
from hermes_xml.server.request.plan import Plan, Splitter


def are_overrides_reported() -> bool:
    """The workers' patches are not among these: only a worker loads the model runner."""
    return is_patched(IN_API) and is_patched(IN_ENGINE)


def what_to_report(plan: Plan) -> Report:
    options = plan.options
    if plan.lists_forced_tokens and options.report_overrides:
        return "every step"
    if not plan.masked:
        return "nothing"
    if options.refuse_steered:
        return "every step"
    return "overrides" if options.report_overrides else "closes"


def require_overrides_to_refuse_calls(
    options: Options, splitter: Splitter = "plugin", *, config: Any = None, is_rendered_apart: bool = False
) -> None:
    """`config` is vLLM's. What only shows as a turn runs is caught there, and its calls are refused."""
    if not options.refuse_steered:
        return
    shards_sampling = getattr(getattr(config, "parallel_config", None), "enable_batch_sharded_sampling", False)
    obstacles = {
        "beside this --reasoning-parser": splitter == "vllm",
        "on this vLLM": not are_overrides_reported(),
        "under --enable-batch-sharded-sampling": shards_sampling,
        "where one request renders and another generates": is_rendered_apart,
    }
    if obstacle := next((words for words, applies in obstacles.items() if applies), None):
        raise RequestError(
            f"hermes-xml cannot see overrides {obstacle}, so it cannot refuse steered calls: "
            "turn HERMES_XML_REFUSE_STEERED and hermes_xml_refuse_steered off"
        )
