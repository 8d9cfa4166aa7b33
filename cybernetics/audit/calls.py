import json
from typing import Any


def command_of(tool: str, args: dict[str, Any]) -> str:
    """A tool call as events name it. It is never cut short, since redaction would miss half a secret."""
    if tool == "bash" and "command" in args:
        return str(args["command"])
    # A file tool is known by its path, and not by all that it writes.
    by_path = "path" in args and "__" not in tool
    return f"{tool} {args['path'] if by_path else json.dumps(args, ensure_ascii=False)}"
