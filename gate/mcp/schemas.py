"""A tool's schema in the form that every provider takes, since one that is refused fails the whole request.

The server still checks its own arguments, so a rule that no provider can hold is given to the model in words.
"""

import copy
import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

_PLAIN_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_NOT_AT_THE_TOP = ("$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const", "if", "then", "else")
_HOLD_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_HOLD = (
    *("items", "prefixItems", "additionalItems", "contains", "additionalProperties", "propertyNames"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
)


class Offer:
    """What the model is shown of a schema, and the way back from the arguments that it then writes."""

    def __init__(self, listed: Schema) -> None:
        self.schema = copy.deepcopy(listed)
        self._real_names: dict[str, str] = {}
        parts = list(_parts(self.schema))
        # Before anything moves, as a reference is a path.
        targets = [(part, _target(self.schema, part["$ref"])) for part in parts if "$ref" in part]
        for part in parts:
            _modernise(part)
            self._rename(part)
        rules = self._flatten({id(part): target for part, target in targets})
        for part, target in targets:
            self._mend_reference(part, target)
        self.rules = f"\nThe arguments must also match: {json.dumps(rules, ensure_ascii=False)}" if rules else ""

    def as_listed(self, value: Any) -> Any:
        """Arguments, with the names that the server gave them."""
        if isinstance(value, dict):
            return {self._real_names.get(name, name): self.as_listed(each) for name, each in value.items()}
        return [self.as_listed(each) for each in value] if isinstance(value, list) else value

    def _rename(self, part: Schema) -> None:
        if isinstance(part.get("properties"), dict):
            part["properties"] = {self._plain(name): each for name, each in part["properties"].items()}
        if isinstance(part.get("required"), list):
            part["required"] = [self._plain(str(name)) for name in part["required"]]

    def _plain(self, name: str) -> str:
        if _PLAIN_NAME.fullmatch(name):
            return name
        # The digest keeps it from being any other key, even in free-form data.
        digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
        plain = "_".join([*re.findall(r"[A-Za-z0-9]+", name[:56]), digest])
        self._real_names[plain] = name
        return plain

    def _flatten(self, targets: dict[int, Schema | None]) -> Schema:
        """Leaves one object with the properties of all the alternatives. Returns the rules that it took away."""
        choices: dict[str, list[Any]] = {}
        required: list[str] = []
        seen: set[int] = set()
        pending: list[tuple[Any, bool]] = [(self.schema, True)]
        while pending:
            part, always = pending.pop(0)
            if id(part) in seen:
                continue
            seen.add(id(part))
            for name, each in _object(part.get("properties")).items():
                if each not in choices.setdefault(name, []):
                    choices[name].append(each)
            required += _list(part.get("required")) if always else []
            pending += [(each, always) for each in [targets.get(id(part)), *_list(part.get("allOf"))] if _object(each)]
            others = [*_list(part.get("anyOf")), *_list(part.get("oneOf")), part.get("then"), part.get("else")]
            pending += [(each, False) for each in others if _object(each)]
        rules = {key: self.schema.pop(key) for key in _NOT_AT_THE_TOP if key in self.schema}
        merged = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in choices.items()}
        self.schema |= {"type": "object", "properties": merged | _object(self.schema.get("properties"))}
        if required:
            self.schema["required"] = list(dict.fromkeys(required))
        return rules

    def _mend_reference(self, part: Schema, target: Schema | None) -> None:
        """One whose target has moved leads to it under `$defs`. One that never led anywhere is dropped."""
        if target is None:
            part.pop("$ref", None)
        elif "$ref" in part and _target(self.schema, part["$ref"]) is not target:
            name = "moved_" + hashlib.sha256(part["$ref"].encode(errors="replace")).hexdigest()[:6]
            self.schema["$defs"] = _object(self.schema.get("$defs")) | {name: target}
            part["$ref"] = f"#/$defs/{name}"


def _parts(schema: object) -> Iterator[Schema]:
    """The schema and all those inside it, but no example or default, whose keys are data."""
    if isinstance(schema, list):
        for each in schema:
            yield from _parts(each)
    elif isinstance(schema, dict):
        yield schema
        yield from _parts([schema.get(key) for key in _HOLD])
        yield from _parts([list(_object(schema.get(key)).values()) for key in _HOLD_BY_NAME])


def _modernise(part: Schema) -> None:
    """From older drafts to 2020-12, which Anthropic demands."""
    part.pop("$schema", None)
    if isinstance(part.get("items"), list):
        if first := part.pop("items"):
            part["prefixItems"] = first
        part["items"] = part.pop("additionalItems", {})
    if part.get("items") is False:
        part["maxItems"] = len(_list(part.get("prefixItems")))
    if part.get("type") == "array" and isinstance(part.get("items", True), bool):
        part["items"] = {}  # OpenAI refuses an array without it
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(part.get(flag), bool) and part.pop(flag) and bound in part:
            part[flag] = part.pop(bound)
    if flagged := [
        name for name, each in _object(part.get("properties")).items() if _object(each).get("required") is True
    ]:
        part["required"] = list(dict.fromkeys([*_list(part.get("required")), *flagged]))
    if not isinstance(part.get("required", []), list):
        del part["required"]


def _target(root: Schema, reference: object) -> Schema | None:
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    found: object = root
    for step in unquote(reference).split("/")[1:]:
        children = {str(at): each for at, each in enumerate(found)} if isinstance(found, list) else _object(found)
        found = children.get(step.replace("~1", "/").replace("~0", "~"))
    return found if isinstance(found, dict) else None


def _object(value: object) -> Schema:
    return value if isinstance(value, dict) else {}


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
