"""What the reference parser makes of an output."""

import json

from hermes_xml.cli.inputs.files import TextFile
from hermes_xml.cli.parse.caret import point
from hermes_xml.cli.terminal import count, one_line, paint, print_json, printable
from hermes_xml.grammar import FormatError, parse_strict


def show_strictly(source: TextFile, as_json: bool) -> int:
    try:
        calls = parse_strict(source.text)
    except FormatError as error:
        if as_json:
            place = {"offset": error.offset, "line": error.line, "column": error.column}
            print_json({"ok": False, "calls": [], "problems": [{**place, "expected": error.expected}]})
        else:
            print(paint("failed:", "red"), "the text is not in the strict format")
            point(source, error.offset, error.expected)
        return 1
    if as_json:
        listed = [{"name": call.name, "parameters": call.parameters} for call in calls]
        print_json({"ok": True, "calls": listed, "problems": []})
        return 0
    for call in calls:
        print(paint("call:", "bold"), one_line(call.name))
        for key, raw in call.parameters:
            print(printable(f"  {key} = {json.dumps(raw, ensure_ascii=False)}", keep=""))
    print("\n" + paint(f"{count(len(calls), 'call')} in the strict format.", "bold"))
    return 0
