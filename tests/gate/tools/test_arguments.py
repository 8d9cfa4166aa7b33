import json

import pytest
from pydantic import BaseModel

from gate.tools import BUILTIN_TOOLS, ToolError, parsed_as


def test_schemas_are_small_and_require_only_the_documented_arguments():
    assert {name: tool.schema["required"] for name, tool in BUILTIN_TOOLS.items()} == {
        "read": ["path"],
        "glob": ["pattern"],
        "grep": ["pattern"],
        "write": ["path", "content"],
        "edit": ["path", "old", "new"],
        "bash": ["command"],
    }
    assert {"timeout", "network", "writePaths", "reason"} < set(BUILTIN_TOOLS["bash"].schema["properties"])
    assert [name for name, tool in BUILTIN_TOOLS.items() if tool.changes] == ["write", "edit", "bash"]
    assert len(json.dumps([[tool.name, tool.description, tool.schema] for tool in BUILTIN_TOOLS.values()])) < 2400


@pytest.mark.parametrize(
    ("name", "arguments", "named"),
    [
        ("read", {}, "path"),
        ("read", {"path": "a\0"}, "path"),
        ("read", {"path": "a", "limit": 0}, "limit"),
        ("grep", {"pattern": "a", "path": "\0"}, "path"),
        ("write", {"path": "a", "content": {"a": 1}}, "content"),
        ("write", {"path": "a", "content": "\ud800"}, "content"),
        ("edit", {"path": "a", "old": "", "new": "b"}, "old"),
        ("bash", {"command": "ls", "timeout": float("nan")}, "timeout"),
        ("bash", {"command": "ls", "writePaths": [3]}, "writePaths"),
        ("bash", ["ls"], "JSON object"),
    ],
)
def test_the_bad_argument_is_named(name, arguments, named):
    with pytest.raises(ToolError, match=named):
        BUILTIN_TOOLS[name].parse(arguments)


def test_nulls_extras_and_quoted_numbers_are_forgiven(call):
    assert call("read", path="notes.txt", offset=None, limit="5", why="curious") == "first\n"


class Gap(BaseModel):
    text: str
    paths: list[str] = []


class Report(BaseModel):
    summary: str = ""
    gaps: list[Gap] | None = None
    groups: dict[str, list[int]] = {}


def test_json_in_a_string_is_read_where_a_list_or_object_belongs_and_never_where_text_does():
    gaps = json.dumps([json.dumps({"text": "[]", "paths": '["[1]"]'}), {"text": "{}", "paths": None}])
    report = parsed_as(Report, {"summary": "[]", "gaps": gaps, "groups": '{"a": "[1]"}'})
    assert report == Report(summary="[]", gaps=[Gap(text="[]", paths=["[1]"]), Gap(text="{}")], groups={"a": [1]})
    assert parsed_as(Report, {"gaps": "[]", "groups": "null", "summary": None}) == Report(gaps=[])
    assert BUILTIN_TOOLS["bash"].parse({"command": "[]", "readPaths": '["a"]'}).read_paths == ["a"]
    for broken in ("none", "[", "{}", "3", "[" * 100_000, '[{"text": "\\ud800"}]', "\ud800"):
        with pytest.raises(ToolError, match="gaps"):
            parsed_as(Report, {"gaps": broken})
