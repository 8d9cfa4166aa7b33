"""Whatever a model once sent, the history that goes out is one that every provider takes."""

import json
import re
from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json

from cybernetics.llm.messages import Message, Part, Reasoning, Reply, Text, ToolCall, ToolResult, UserText

# Providers refuse an empty message, and some chat templates refuse a missing turn.
_EMPTY = "(empty)"
_NOT_IN_TOOL_NAMES = re.compile(r"[^A-Za-z0-9_-]")
_LONGEST_TOOL_NAME = 64


def sendable(messages: Sequence[Message], source: str | None) -> list[Message]:
    """Only the replies of `source` keep their source, their reasoning and their ids. Any other's would be refused."""
    afresh = max((at for at, each in enumerate(messages) if isinstance(each, Reply) and each.afresh), default=0)
    sent_ids: dict[str, str] = {}
    sent: list[Message] = []
    for at, message in enumerate(messages):
        if isinstance(message, Reply):
            sent.append(_reply(message, sent_ids, own=message.source == source and at >= afresh))
        elif isinstance(message, ToolResult):
            changes = {
                "call_id": sent_ids.get(message.call_id, message.call_id),
                "name": _tool_name(message.name),
                "content": message.content if message.content.strip() else _EMPTY,
            }
            sent.append(message.model_copy(update=changes))
        else:
            sent.append(message if message.text.strip() else UserText(text=_EMPTY))
    return sent


def json_object(arguments: str) -> dict[str, Any] | None:
    try:
        parsed = from_json(arguments, allow_inf_nan=False)
        json.dumps(parsed, allow_nan=False)  # 1e999 reads as infinity, which cannot be written again
    except ValueError:
        return None
    return parsed if isinstance(parsed, dict) else None


def _reply(stored: Reply, sent_ids: dict[str, str], *, own: bool) -> Reply:
    parts: list[Part] = []
    for part in stored.parts:
        if (isinstance(part, Text) and not part.text.strip()) or (isinstance(part, Reasoning) and not own):
            continue
        changes: dict[str, Any] = {} if own else {"item_id": None, "details": None}
        if isinstance(part, ToolCall):
            if own and part.own_id and part.own_id not in sent_ids.values():
                changes["id"] = sent_ids[part.id] = part.own_id
            if json_object(part.arguments) is None:
                changes["arguments"] = json.dumps({"invalid_json": part.arguments}, ensure_ascii=False)
            changes["name"] = _tool_name(part.name)
        parts.append(part.model_copy(update=changes))
    # Reasoning that led to nothing was cut off, and is refused as well.
    while parts and isinstance(parts[-1], Reasoning):
        parts.pop()
    return Reply(parts=tuple(parts or [Text(text=_EMPTY)]), model=stored.model, source=stored.source if own else "")


def _tool_name(name: str) -> str:
    return _NOT_IN_TOOL_NAMES.sub("_", name)[:_LONGEST_TOOL_NAME] or "unnamed"
