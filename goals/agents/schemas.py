"""Tool schemas and arguments, as models send and read them."""

import json
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from cybernetics.errors import describe
from cybernetics.llm import ToolCall
from gate.tools import ToolError

Shape = TypeVar("Shape", bound=BaseModel)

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


def arguments_of(call: ToolCall) -> dict[str, Any]:
    try:
        arguments = json.loads(call.arguments or "{}", parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise ToolError(f"The arguments are not valid JSON, so {call.name} did not run: {error}") from None
    if not isinstance(arguments, dict):
        raise ToolError(f"The arguments of {call.name} must be a JSON object.")
    return arguments


def parsed_as(shape: type[Shape], arguments: dict[str, Any]) -> Shape:
    try:
        # Models often send null for an optional argument that they mean to leave out.
        return shape.model_validate({key: value for key, value in arguments.items() if value is not None})
    except ValidationError as error:
        raise ToolError(f"Invalid arguments. {describe(error.errors()[:10])}") from None


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")
