"""The tools that agents call. See docs/running-a-server/sandbox.md."""

from gate.tools.base import Picture, Tool, ToolError, parsed_as, schema_of
from gate.tools.read import Read
from gate.tools.search import Glob, Grep
from gate.tools.shell import Bash
from gate.tools.write import Edit, Write

BUILTIN_TOOLS: dict[str, Tool] = {tool.name: tool for tool in (Read(), Glob(), Grep(), Write(), Edit(), Bash())}
