import re


def test_the_examples_run(pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "python-api.md").read_text("utf-8")
    needs_no_model = page.partition("## With transformers")[0]  # tests/logits runs the rest
    examples = re.findall(r"```python\n(.*?)```", needs_no_model, re.DOTALL)
    assert len(examples) == 2
    for example in examples:
        exec(example, {})
