import pytest

from hermes_xml.cli.download import SMALL_MODEL
from hermes_xml.cli.launch import CHAT_TEMPLATE
from tests.cli.samples import LATE_SYSTEM_REQUESTS, TIDES, user

OUR_TEMPLATE = CHAT_TEMPLATE.read_text()
JSON_TEMPLATE = """\
{% for tool in tools %}{{ tool | tojson }}{% endfor %}
Answer with <tool_call>{"name": ..., "arguments": ...}</tool_call>
{% for message in messages %}{% generation %}{{ message.content }}{% endgeneration %}
{% for call in message.tool_calls %}<tool_call>
{{ call.function | tojson }}
</tool_call>{% endfor %}{% endfor %}"""


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (OUR_TEMPLATE, []),
        (JSON_TEMPLATE, ["template_teaches_json", "template_rewrites_calls"]),
        ("{% for m in messages %}{{ m.content }}{% endfor %}", ["template_omits_tools", "template_rewrites_calls"]),
        (OUR_TEMPLATE.replace("<parameter=", "<parameter "), ["template_omits_format", "template_rewrites_calls"]),
        (
            OUR_TEMPLATE.replace("value if value is string else value | tojson", "value | tojson"),
            ["template_rewrites_calls"],
        ),
        ("{{ raise_exception('no tools here') }}", ["template_fails"]),
        ("{{ messages.__class__.__mro__ }}", ["template_fails"]),
    ],
    ids=["ours", "json", "no tools", "drifted", "quoted strings", "raises", "leaves the sandbox"],
)
def test_a_template_must_teach_this_format(run, save, template, expected):
    report = run("check", "--template", save(template, "template.jinja"), "--json")
    assert [finding["code"] for finding in report.json["findings"]] == expected
    assert report.code == bool(expected)


@pytest.mark.parametrize(
    "files",
    [
        {"chat_template.jinja": OUR_TEMPLATE, "tokenizer_config.json": {"chat_template": JSON_TEMPLATE}},
        {
            "chat_template.json": {"chat_template": JSON_TEMPLATE},
            "tokenizer_config.json": {"chat_template": OUR_TEMPLATE},
        },
        {"tokenizer_config.json": {"chat_template": OUR_TEMPLATE}},
        {
            "tokenizer_config.json": {
                "chat_template": [{"name": "default", "template": ""}, {"name": "tool_use", "template": OUR_TEMPLATE}]
            }
        },
    ],
)
def test_a_model_folder_gives_the_template_that_vllm_uses_with_tools(run, save, tmp_path, files):
    for name, content in files.items():
        save(content, f"model/{name}")
    assert run("check", "--template", tmp_path / "model").out.startswith("Checked 1 template: 0 errors")


def test_an_option_that_chooses_json_is_named(run, save):
    either = f"{{% if style == 'json' %}}{JSON_TEMPLATE}{{% else %}}{OUR_TEMPLATE}{{% endif %}}"
    request = {"messages": [user()], "tools": [TIDES], "chat_template_kwargs": {"harmless": 1, "style": "json"}}
    report = run("check", save(request), "--template", save(either, "template.jinja"), "--json")
    messages = [finding["message"] for finding in report.json["findings"]]
    assert len(messages) == 2
    assert all("option style='json'" in message and "--chat-template" not in message for message in messages)


def test_a_template_is_tried_on_the_request_and_its_options(run, save):
    template = save("{% if messages | length > 3 and fussy %}{{ 1 / 0 }}{% endif %}" + OUR_TEMPLATE, "template.jinja")
    request = {"messages": [user()] * 4, "tools": [TIDES], "chat_template_kwargs": {"fussy": True}}
    assert "it fails on this request: ZeroDivisionError" in run("check", save(request), "--template", template).out


def test_a_template_that_cannot_be_read(run, save, tmp_path):
    assert "the folder has none of" in run("check", "--template", tmp_path).err
    assert "t.jinja:2: not a Jinja template" in run("check", "--template", save("\n{% if %}", "t.jinja")).err
    assert "there is no `chat_template`" in run("check", "--template", save({})).err


@pytest.mark.parametrize("route", LATE_SYSTEM_REQUESTS)
def test_a_request_is_rendered_with_the_servers_mends(run, save, route):
    """Qwen's templates refuse instructions after the first message, and the server mends that."""
    strict = """{% for m in messages %}{% if m.role == "developer" or m.role == "system" and not loop.first %}
        {{ raise_exception("System message must be at the beginning.") }}{% endif %}{% endfor %}"""
    report = run("check", save(LATE_SYSTEM_REQUESTS[route]), "--template", save(strict + OUR_TEMPLATE, "t.jinja"))
    assert report.code == 0, report.out


def test_a_hub_id_gives_that_models_template(run):
    findings = run("check", "--template", SMALL_MODEL, "--json").json["findings"]
    assert (findings[0]["code"], findings[0]["where"]) == ("template_omits_tools", SMALL_MODEL)


def test_a_mistyped_file_is_not_taken_for_a_hub_id(run):
    assert run("check", "--template", "templates/mine.jinja").err.endswith("mine.jinja: No such file or directory\n")
