"""A multimodal model served with another's `--tokenizer`, as Carnice is, on a server that is set up badly."""

import io
import json
from base64 import b64encode

import httpx
import pytest
from PIL import Image

from benchmarks.scripted import MODEL, PACE_VARIABLE, load_tokenizer, write_model
from benchmarks.scripted.vocabulary import write_tokenizer
from benchmarks.versions import vllm_before
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.launch import CHAT_TEMPLATE, local_server
from tests.live.clients import ask, lines_with
from tests.live.scenarios import answer
from tests.samples import TOOLS
from tests.servers import forked_server

LACKS_LLAVA = vllm_before("0.28") and not vllm_before("0.27")
pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(LACKS_LLAVA, reason="this vLLM cannot import LLaVA beside its transformers"),
]

JSON_CALLS = """
{{ (tools or []) | tojson }} Answer with <tool_call>{"name": ..., "arguments": ...}</tool_call>
{% for message in messages %}{{ message.content }}
{% for call in message.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}{% endfor %}
"""
EITHER = f"{{% if tool_call_format == 'json' %}}{JSON_CALLS}{{% else %}}{CHAT_TEMPLATE.read_text()}{{% endif %}}"
IMAGE_PLACE = "{% if has_image %}<|image_pad|>{% endif %}"
BASE_TEMPLATES = {"default": f"BASE {JSON_CALLS}", "tool_use": f"BASE {IMAGE_PLACE}{EITHER}"}


def write_multimodal_model(folder):
    """Its processor has a template of its own, which vLLM would take for a request with no tools."""
    write_model(folder, "small")
    (folder / "chat_template.jinja").write_text(f"TUNED {JSON_CALLS}")
    config = json.loads((folder / "config.json").read_text()) | {"max_position_embeddings": 8192}
    llava = {
        "architectures": ["LlavaForConditionalGeneration"],
        "model_type": "llava",
        "text_config": config,
        "vision_config": {"model_type": "clip_vision_model", "image_size": 28, "patch_size": 14},
        "image_token_index": load_tokenizer("small").token_to_id("<|image_pad|>"),
    }
    files = {
        "config": llava,
        "preprocessor_config": {"image_processor_type": "CLIPImageProcessor", "size": 28, "crop_size": 28},
        "processor_config": {"processor_class": "LlavaProcessor", "image_token": "<|image_pad|>", "patch_size": 14},
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))


@pytest.fixture(scope="module")
def server(tmp_path_factory, pytestconfig):
    tuned, base = map(tmp_path_factory.mktemp, ("tuned", "base"))
    write_multimodal_model(tuned)
    write_tokenizer(base, load_tokenizer("small"), [{"name": k, "template": v} for k, v in BASE_TEMPLATES.items()])
    flags = (
        *("--worker-cls", "benchmarks.scripted.worker.ScriptedWorker", "--served-model-name", MODEL),
        *("--tokenizer", str(base), "--default-chat-template-kwargs", '{"tool_call_format": "json"}'),
    )
    environment = {PACE_VARIABLE: "0", "HERMES_XML_CONSTRAINT": "form", "HERMES_XML_CONSTRAIN": "off"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(pytestconfig.rootpath), prepend=":")
        with local_server(str(tuned), *flags, env=environment) as running:
            yield running


@pytest.mark.parametrize("tools", [{}, {"tools": TOOLS}], ids=["no tools", "tools"])
def test_every_request_gets_the_tokenizers_template(server, tools):
    body = {"model": MODEL, "messages": [{"role": "user", "content": "Sum it up."}], **tools}
    reply = httpx.post(
        f"{server.url}/v1/chat/completions",
        json=body | {"max_tokens": 1, "return_token_ids": True},
        trust_env=False,
        timeout=120,
    )
    assert load_tokenizer("small").decode(reply.json()["prompt_token_ids"]).startswith("BASE ")


@pytest.mark.parametrize("stream", [False, True])
def test_an_answer_about_an_image_gets_its_second_pass(server, stream):
    picture = io.BytesIO()
    Image.new("RGB", (28, 28)).save(picture, "PNG")
    image = {
        "type": "image_url",
        "image_url": {"url": f"data:image/png;base64,{b64encode(picture.getvalue()).decode()}"},
    }
    got = ask(
        server,
        answer("It is dark.", '{"dark": true}'),
        stream=stream,
        history=[{"role": "user", "content": [image]}],
        response_format={"type": "json_object"},
        chat_template_kwargs={"tool_call_format": "xml", "has_image": True},
        vllm_xargs={"hermes_xml_constrain": "form"},
    )
    assert (got.content, got.finish, got.problems) == ('{"dark": true}', "stop", [])
    assert got.reasoning.rstrip().endswith("It is dark.")


def test_start_up_names_the_default_that_chooses_json(server):
    (line,) = lines_with(server, "(template_teaches_json)")
    assert "the template's option tool_call_format='json' does that" in line


def test_with_the_mask_on_a_template_that_teaches_json_stops_the_start(tmp_path):
    (template := tmp_path / "json.jinja").write_text(JSON_CALLS)
    with pytest.raises(CommandError, match="refuses to start"), forked_server("--chat-template", str(template)):
        pass


def test_start_up_checks_the_template_for_requests_with_no_tools(server):
    (line,) = lines_with(server, "for a request with no tools")
    assert "writes earlier calls as JSON" in line


def test_start_up_names_a_misspelt_variable(server):
    (line,) = lines_with(server, "HERMES_XML_CONSTRAINT")
    assert line.endswith("Is it HERMES_XML_CONSTRAIN?")
