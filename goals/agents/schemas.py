"""A model class as the schema of a tool."""

from functools import cache
from typing import Any

from pydantic import BaseModel

KEPT_KEYWORDS = ("type", "description", "enum", "required")


@cache
def schema_of(shape: type[BaseModel]) -> dict[str, Any]:
    """Short, and with no references or unions, which many OpenAI-compatible servers cannot read."""
    full = shape.model_json_schema()

    def plain(node: dict[str, Any]) -> dict[str, Any]:
        node = node.get("anyOf", [{}])[0] | node
        if "$ref" in node:
            node = full["$defs"][node["$ref"].rpartition("/")[2]] | node
        kept = {key: node[key] for key in KEPT_KEYWORDS if key in node}
        if "items" in node:
            kept["items"] = plain(node["items"])
        if "properties" in node:
            kept["properties"] = {name: plain(field) for name, field in node["properties"].items()}
        return kept

    return plain(full)
