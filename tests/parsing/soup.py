"""Pieces of markup to mix at random, and the tool that they speak of."""

from tests.grammar.masks import tool
from tests.grammar.samples import FRAGMENTS

FILE = tool(
    "save",
    ["path"],
    path={"type": "string"},
    body={"type": "string"},
    count={"type": "integer"},
    tags={"type": "array"},
    extra={},
)
SOUP = [
    *FRAGMENTS,
    *("<function=save>", "<parameter=path>", "<parameter=tags>", "<parameter count>", "<parameter=extra>", "<body>"),
    *("</body>", '{"name": "save", "arguments": ', "function: save\narguments: ", '{\\"', "[", "]", ",", ":", "'"),
    *(
        "<tool_call>\n<function=save>\n",
        "\n</parameter>\n",
        "</function>\n</tool_call>",
        "<parameters>",
        "- ",
        " <parameter=body> ",
        "> ",
    ),
    *("~~~", "```py", "<tool_response>", "<parameter=save>", "<name>", "save", "<parameter=count=", '{"name": "save",'),
    *("<parameter=arguments>", "<parameter=", "<parameter>", '<param name="body">', '<invoke name="save">', "None"),
    *("\n```\n", "\n````md\n", "\n\n    ", "\t", "\n> ", "1. ", "``", "`</think>`", "\n</think>\n", "<think>"),
    *("THOfunction=save>\n", "<stage>\n", "\n<\n", "<=count>", '{"name="save"', '["C:\\', '"\\\\', "\\n", "\\d", "{"),
    *(
        "\n<parameter=k>7</parameter>",
        "</parameter>\n</parameter>",
        '"arguments=',
        '\\"',
        "\\tides.csv",
        "\n# ",
        "\r\n",
    ),
]
