from hermes_xml.grammar import Turn, read_tools, specialise
from hermes_xml.logits import build_mask
from tests.cli.samples import TIDES, user
from tests.samples import CLOCK

TOOLSET = read_tools([TIDES, CLOCK])


def request(**settings):
    return {"messages": [user()], "tools": [TIDES, CLOCK], **settings}


def test_tools_give_the_default_grammar(run, save):
    assert run("grammar", save([TIDES, CLOCK])).out.strip() == specialise(TOOLSET, Turn()).lark.strip()


def test_a_tool_that_is_left_out_is_named(run, save):
    report = run("grammar", save([TIDES, {"name": "a>b"}]))
    assert report.code == 0
    assert "a>b is left out" in report.err


def test_a_request_gives_its_own_grammar(run, save):
    path = save(
        request(tool_choice="required", parallel_tool_calls=False, vllm_xargs={"hermes_xml_constrain": "schema"})
    )
    turn = Turn(level="schema", required=True, max_calls=1, reasoning="open")
    assert run("grammar", path, "--reasoning", "open", "--json").json["grammar"] == specialise(TOOLSET, turn).lark
    assert run("grammar", path, "--reasoning", "open", "--ebnf").out.strip() == build_mask(TOOLSET, turn).ebnf.strip()


def test_a_request_that_gets_no_grammar_says_why(run, save):
    for settings, cause in [
        ({"vllm_xargs": {"hermes_xml_constrain": "off"}}, "level is `off`"),
        ({"vllm_xargs": {"hermes_xml_constrain": "max"}}, "must be one of off, form, types, schema"),
        ({"tool_choice": "none"}, "tool_choice is `none`"),
        ({"tool_choice": {"type": "function", "function": {"name": "anchor"}}}, "anchor"),
    ]:
        report = run("grammar", save(request(**settings)))
        assert (report.code, report.out) == (2, "")
        assert cause in report.err
