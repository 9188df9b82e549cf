"""Where the probe connects to, and what it says when it cannot start."""

import json
import socket

import pytest

from hermes_xml.cli.client.features import DraftCounts, draft_counts, has_tool_drafts
from hermes_xml.cli.client.server import Server
from tests.cli.proxy import answer, listen
from tests.cli.samples import TIDES, user

NO_MODELS = answer(200, '{"data": []}')


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    monkeypatch.delenv("VLLM_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)


def test_it_follows_no_redirect(run):
    with listen(NO_MODELS) as (elsewhere, seen), listen(answer(307, Location=f"{elsewhere}/v1/models")) as (url, _):
        report = run("probe", url)
    assert (report.code, seen) == (2, [])
    assert f"redirects to {elsewhere}" in report.err


def test_it_ignores_proxy_variables(run, monkeypatch):
    with listen(NO_MODELS) as (proxy, seen_by_proxy), listen(NO_MODELS) as (url, seen):
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy)
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("NO_PROXY", "")
        run("probe", url)
    assert (len(seen), seen_by_proxy) == (1, [])


@pytest.mark.parametrize("variable", ["VLLM_API_KEY", "OPENAI_API_KEY"])
def test_the_key_comes_from_the_environment_and_is_never_printed(run, monkeypatch, variable):
    with listen(answer(401)) as (url, seen):
        assert "put the API key in VLLM_API_KEY" in run("probe", url).err
        monkeypatch.setenv(variable, "test-key-1234")
        monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
        report = run("probe", url)
    assert [headers["Authorization"] for headers in seen] == [None, "Bearer test-key-1234"]
    assert "the API key was refused" in report.err
    assert "1234" not in report.out + report.err.replace(url, "")


@pytest.mark.parametrize("command", ["probe", "bench"])
@pytest.mark.parametrize("base", ["", "https://api.example/v1", "http://127.0.0.1:9/v1", "http://[:"])
def test_openais_key_goes_to_no_other_server_than_its_own(run, monkeypatch, command, base):
    monkeypatch.setenv("OPENAI_API_KEY", "test-key-1234")
    monkeypatch.setenv("OPENAI_BASE_URL", base)
    with listen(answer(401)) as (url, seen):
        run(command, url)
    assert [headers["Authorization"] for headers in seen] == [None]


def test_a_server_that_is_down_or_silent_or_something_else(run):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"127.0.0.1:{reserved.getsockname()[1]}"
        assert "Connection refused" in run("probe", url).err
        reserved.listen()
        assert "nothing arrived for 0.05 s" in run("probe", url, "--timeout", "0.05").err
    with listen(answer(200, "<html>")) as (url, _):
        assert "is this an OpenAI-compatible server" in run("probe", url).err


def test_bad_arguments_stop_it_before_any_request(run, save):
    whole = save({"messages": [user()], "tools": [TIDES]}, "request.json")
    with listen(NO_MODELS) as (url, seen):
        assert "at least 3" in run("probe", url, "--passes", "1").err
        assert "needs a whole request" in run("probe", url, "--request", save([TIDES])).err
        assert "no tool named anchor" in run("probe", url, "--request", whole, "--tool", "anchor").err
        assert "must look like" in run("probe", url.replace("http", "ftp")).err
        assert "no password" in run("probe", url.replace("//", "//me:pw@")).err
    assert seen == []


@pytest.mark.parametrize("url", ["127.0.0.1:99999", "127.0.0.1:port", "http://", "http://a..b", "http://[::1", "a\nb"])
def test_a_url_that_cannot_be_one_is_refused(run, url):
    report = run("probe", url)
    assert (report.code, report.err.startswith("hermes-xml: the URL")) == (2, True)


@pytest.mark.parametrize("suffix", ["", "/", "/v1", "/v1/chat/completions/", "/v1?", "/v1#top"])
def test_a_prefix_of_the_path_is_kept(suffix):
    assert Server(f"127.0.0.1:1/my llm{suffix}", 1).url == "http://127.0.0.1:1/my%20llm"


def event(**choice):
    return f"data: {json.dumps({'choices': [choice]}, ensure_ascii=False)}\r\n\r\n"


def test_only_a_line_feed_ends_an_event():
    text = "a\u2028b\x85c" * 20_000
    with listen(answer(200, event(delta={"content": text}) + event(finish_reason="stop").strip())) as (url, _):
        reply = Server(url, 5).chat({"stream": True, "prompt": "\ud800"})
    assert (reply.content, reply.finish_reason, reply.broken) == (text, "stop", "")


def test_a_reply_that_breaks_off_keeps_what_arrived():
    with listen(answer(200, event(delta={"content": "High"}), **{"Content-Length": "9000"})) as (url, _):
        reply = Server(url, 5).chat({"stream": True})
    assert (reply.content, "closed connection" in reply.broken) == ("High", True)


METRICS = """\
# TYPE hermes_xml_drafted_requests_total counter
# TYPE vllm:spec_decode_num_drafts_total counter
vllm:spec_decode_num_drafts_total{engine="0",model_name="a} 5"} 2.0
vllm:spec_decode_num_drafts_total{engine="1",model_name="a} 5"} 1e1
# TYPE vllm:spec_decode_num_drafts_created gauge
vllm:spec_decode_num_drafts_created{engine="0"} 1.7e9
"""


@pytest.mark.parametrize(("page", "passes"), [(METRICS, 12), ("<html>\n<p>No such page</p>", 0), ("", 0)])
def test_counters_are_summed_over_engines(page, passes):
    with listen(answer(200, page)) as (url, _):
        assert draft_counts(Server(url, 5)) == DraftCounts(passes)
        assert has_tool_drafts(Server(url, 5)) == bool(passes)
