import lark
import pytest

from hermes_xml.cli.arguments import DEFAULT_LEVEL, MASKED_LEVELS
from hermes_xml.cli.launch import CHAT_TEMPLATE
from hermes_xml.grammar import LEVELS, Turn, read_tools, render_call, specialise
from hermes_xml.logits import build_mask
from tests.cli.samples import TIDES, user
from tests.samples import CLOCK, TIDE

TOOLSET = read_tools([TIDES, CLOCK])


def request(**settings):
    return {"messages": [user()], "tools": [TIDES, CLOCK], **settings}


def test_tools_give_the_default_grammar(run, save):
    assert run("grammar", save([TIDES, CLOCK])).out.strip() == specialise(TOOLSET, Turn(needs_answer=True)).lark.strip()


@pytest.mark.parametrize(("flags", "right", "wrong"), [((), "=days>", " days>"), (("--level", "types"), "3", "three")])
def test_lark_loads_the_standalone_grammar(run, save, flags, right, wrong):
    parser = lark.Lark(run("grammar", save([TIDES]), "--standalone", *flags).out, lexer="dynamic_complete")
    call = render_call("tide_table", {"days": 3, "harbour": "Port Ellery"})
    parser.parse(f"Looking.\n{call}")
    with pytest.raises(lark.UnexpectedInput):
        parser.parse(call.replace(right, wrong))


def test_a_tool_that_is_left_out_is_named(run, save):
    report = run("grammar", save([TIDES, {"name": "a>b"}]))
    assert report.code == 0
    assert "a>b is left out" in report.err


def test_a_request_gives_its_own_grammar(run, save):
    path = save(
        request(tool_choice="required", parallel_tool_calls=False, vllm_xargs={"hermes_xml_constrain": "schema"})
    )
    turn = Turn(level="schema", required=True, max_calls=1, reasoning="open", needs_answer=True)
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


def test_every_level_with_a_mask_can_be_asked_for(run, save):
    assert ("off", *MASKED_LEVELS) == LEVELS
    assert Turn().level == DEFAULT_LEVEL
    grammars = {run("grammar", save([TIDE]), "--level", level).out for level in MASKED_LEVELS}
    assert len(grammars) == len(MASKED_LEVELS)


@pytest.mark.parametrize(("thinks", "state"), [(True, "open"), (False, "closed")])
def test_a_template_says_where_the_prompt_leaves_the_model(run, save, thinks, state):
    path = save(request(chat_template_kwargs={"enable_thinking": thinks}))
    expected = specialise(TOOLSET, Turn(reasoning=state, needs_answer=True)).lark
    assert run("grammar", path, "--template", CHAT_TEMPLATE, "--json").json["grammar"] == expected
