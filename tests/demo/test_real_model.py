"""The real small model, on `hermes-xml serve`, through the openai client."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import openai
import pytest

from hermes_xml.cli.download import SMALL_MODEL, fetch_model
from hermes_xml.cli.launch import THREE_DRAFTS
from hermes_xml.cli.samples import DRIFT_PROMPTS, TOOLS, conversation

# The plain completions route, which the client calls deprecated, keeps the sampling tests' prompts short.
pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")]

NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    log = tmp_path_factory.mktemp("serve") / "log"
    flags = ["--own-template", "--served-model-name", "small", "--port", str(port), *THREE_DRAFTS]
    command = [sys.executable, "-m", "hermes_xml.cli", "serve", fetch_model(SMALL_MODEL), *flags]
    with log.open("w") as output:
        environment = {**os.environ, "HERMES_XML_CPU": "1"}
        process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 600
        while "Application startup complete" not in log.read_text():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.5)
        yield openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none", max_retries=5)
    finally:
        process.send_signal(signal.SIGTERM)
        process.wait(60)
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", port)), "vLLM outlived `hermes-xml serve`"


def request(prompt, level=None):
    extras = {**NO_THINKING, "vllm_xargs": {"hermes_xml_constrain": level} if level else {}}
    settings = {"model": "small", "temperature": 0, "max_tokens": 96, "extra_body": extras}
    return {"messages": conversation(prompt), "tools": TOOLS, **settings}


def calls_of(completion):
    calls = completion.choices[0].message.tool_calls
    return [(call.function.name, json.loads(call.function.arguments)) for call in calls]


def test_a_call_arrives_the_same_whole_and_streamed(client):
    whole = client.chat.completions.create(**request(DRIFT_PROMPTS[0]))
    state = openai.lib.streaming.chat.ChatCompletionStreamState()
    for chunk in client.chat.completions.create(**request(DRIFT_PROMPTS[0]), stream=True):
        state.handle_chunk(chunk)
    assert calls_of(whole) == calls_of(state.get_final_completion()) == [("start_timer", {"minutes": 12})]
    assert whole.choices[0].finish_reason == "tool_calls"


def test_the_default_keeps_the_models_value_and_types_keeps_it_to_an_enum(client):
    prompt = "Switch the kitchenette light on."
    default, types = (calls_of(client.chat.completions.create(**request(prompt, level))) for level in (None, "types"))
    assert default == [("switch_light", {"room": "kitchenette", "on": True})]
    assert types == [("switch_light", {"room": "kitchen", "on": True})]


def test_a_seed_repeats_and_choices_differ(client):
    def sample(seed):
        reply = client.completions.create(model="small", prompt="The", max_tokens=6, temperature=1.5, seed=seed, n=2)
        return [choice.text for choice in reply.choices]

    first = sample(1)
    assert first == sample(1) != sample(7)
    assert first[0] != first[1]


def test_greedy_logprobs_name_the_chosen_token_first(client):
    reply = client.completions.create(model="small", prompt="a b a b a b", max_tokens=6, temperature=0, logprobs=2)
    logprobs = reply.choices[0].logprobs
    assert [max(top, key=top.get) for top in logprobs.top_logprobs] == logprobs.tokens
    assert all(-10 < value < 0 for value in logprobs.token_logprobs)


def test_an_unsupported_parameter_is_refused_by_name(client):
    with pytest.raises(openai.BadRequestError, match="prompt_logprobs"):
        client.completions.create(model="small", prompt="The", extra_body={"prompt_logprobs": 1})
