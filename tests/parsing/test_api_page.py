import re


def test_the_examples_run(pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "python-api.md").read_text("utf-8")
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(examples) == 2
    for example in examples:
        exec(example, {})
