import json

import pytest

from gate.tools import BUILTIN_TOOLS, ToolError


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
