import json

import pytest

from tests.cli.samples import CALL, DRIFTED, TIDES

ARGUMENTS = {"harbour": "Port Ellery"}


@pytest.fixture
def parse(run, save):
    return lambda text, *flags: run("parse", "--tools", save([TIDES]), *flags, stdin=text.encode())


def calls_of(report):
    return [(call["name"], json.loads(call["arguments"]), call["outcome"]) for call in report.json["calls"]]


def under_the_caret(output):
    """The shown line from the caret's column on."""
    lines = output.splitlines()
    caret = next(number for number, line in enumerate(lines) if line.lstrip(" |").startswith("^"))
    return lines[caret - 1][lines[caret].index("^") :]


def test_a_clean_call(parse):
    report = parse(f"Looking.\n{CALL}")
    assert report.code == 0
    assert report.out.splitlines()[:2] == ["content: Looking.", f"call (clean): tide_table {json.dumps(ARGUMENTS)}"]


def test_a_repair_has_a_caret_under_its_place(parse):
    report = parse(DRIFTED.replace("<parameter ", "\t <parameter "), "--json")
    assert (report.code, calls_of(report)) == (0, [("tide_table", ARGUMENTS, "repaired")])
    one_line = "x" * 200 + "\x1b\n" + DRIFTED.replace("\n", "")
    for text in (DRIFTED, one_line):
        offset = parse(text, "--json").json["problems"][0]["offset"]
        assert under_the_caret(parse(text).out)[:12] == text[offset:].partition("\n")[0][:12]


def test_a_failure_sets_the_exit_code(parse):
    report = parse(CALL.replace("tide_table", "tides"))
    assert report.code == 1
    assert "call (failed): tides" in report.out
    assert "1 call, 0 repairs, 1 failure." in report.out


def test_a_cut_call_is_no_call(parse):
    report = parse(CALL[:60], "--cut", "--json")
    assert (report.code, report.json["calls"]) == (1, [])
    assert "cut_call" in [problem["code"] for problem in report.json["problems"]]


def test_an_output_that_ends_in_a_loop_is_named_and_a_long_one_is_not(parse):
    looping, counting = (parse("".join(f"Step {n * step} is next.\n" for n in range(200))) for step in (0, 1))
    assert (looping.code, "\nloop: The model repeats itself" in looping.out) == (1, True)
    assert (counting.code, "loop" in counting.out) == (0, False)


@pytest.mark.parametrize("opener", ["", "<think>\n"])
def test_reasoning_is_found_with_or_without_its_opener(parse, opener):
    report = parse(f"{opener}Tides, then.\n</think>\n\n{CALL}", "--json")
    assert report.json["reasoning"].strip() == "Tides, then."
    assert calls_of(report) == [("tide_table", ARGUMENTS, "clean")]


def test_a_think_tag_in_a_value_is_not_reasoning(parse):
    report = parse(CALL.replace("Port Ellery", "a </think> b"), "--json")
    assert calls_of(report) == [("tide_table", {"harbour": "a </think> b"}, "clean")]


def test_an_output_saved_as_utf16(run, save):
    report = run("parse", save(CALL.encode("utf-16"), "output.txt"), "--tools", save([TIDES]), "--json")
    assert calls_of(report) == [("tide_table", ARGUMENTS, "clean")]


@pytest.mark.parametrize("flags", [(), ("--json",), ("--strict",)])
def test_model_text_cannot_control_the_terminal(parse, flags):
    output = parse(
        "\x1b[2J\n" + CALL.replace("Port", "\x1b]0;\x07\x9b\u202e") + "\n<tool_call>\n<function=\x1b", *flags
    ).out
    assert "1b" in output
    assert not set("\x1b\x07\x9b\u202e") & set(output)


def test_strict_takes_the_format_and_points_at_drift(run):
    report = run("parse", "--strict", "--json", stdin=CALL.encode())
    assert (report.code, report.json["calls"]) == (
        0,
        [{"name": "tide_table", "parameters": [["harbour", "Port Ellery"]]}],
    )
    report = run("parse", "--strict", stdin=DRIFTED.encode())
    assert report.code == 1
    assert "<stdin>:3:" in report.out
    assert under_the_caret(report.out).endswith(" harbour>")


def test_usage_errors_name_their_cause(run):
    assert "give --tools FILE" in run("parse").err
    assert "only one input can come from standard input" in run("parse", "--tools", "-").err


CHUNK = 'data: {"id": "a", "choices": [{"delta": {"content": "Hi"}}]}'


@pytest.mark.parametrize(
    ("text", "what"),
    [
        (f"{CHUNK}\n\n{CHUNK}\n\ndata: [DONE]\n\n", "an SSE stream"),
        (f": ping\r\n\r\n{CHUNK}\r\n\r\nda", "an SSE stream"),
        ('event: message_start\ndata: {"type": "message_start"}\n\n', "an SSE stream"),
        (f"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n{CHUNK}\n", "an SSE stream"),
        (CHUNK.removeprefix("data: "), "a server's reply"),
        (json.dumps({"messages": [], "tools": [TIDES]}), "a request"),
    ],
)
@pytest.mark.parametrize("flags", [(), ("--strict",)])
def test_what_is_not_a_raw_output_is_named(parse, text, what, flags):
    report = parse(text, *flags)
    assert (report.code, report.out) == (2, "")
    assert f"this is {what}" in report.err


def test_a_stream_inside_a_value_is_a_value(parse):
    report = parse(CALL.replace("Port Ellery", CHUNK), "--json")
    assert calls_of(report) == [("tide_table", {"harbour": CHUNK}, "clean")]


def test_a_run_of_like_problems_is_folded(parse):
    report = parse(CALL + "\n</tool_call>" * 60)
    assert report.out.count("repaired[extra_tag]") == 3 and "And 57 more like that" in report.out
