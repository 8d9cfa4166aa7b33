"""The tools that agents call. See docs/sandbox.md."""

from gate.tools.base import Tool, ToolError
from gate.tools.files import Edit, Read, Write
from gate.tools.search import Glob, Grep
from gate.tools.shell import Bash

BUILTIN_TOOLS: dict[str, Tool] = {tool.name: tool for tool in (Read(), Glob(), Grep(), Write(), Edit(), Bash())}

__all__ = ["BUILTIN_TOOLS", "Tool", "ToolError"]
