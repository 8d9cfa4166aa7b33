"""Holds requests and replies to the OpenAPI description that GitHub publishes."""

import json
from functools import cache

import pytest
from jsonschema import Draft4Validator

from tests.support.gitea import TOOLS

BLANKS = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}


def _allow_null(node):
    """OpenAPI 3.0 says `nullable`, which JSON Schema does not know."""
    return {"anyOf": [node, {"type": "null"}], "or_null": True} if node.get("nullable") is True else node


@cache
class Description:
    def __init__(self, name):
        if not (path := TOOLS / "github" / f"{name}.json").exists():
            pytest.skip("GitHub's description of its API is not installed. `make test-forge` installs it, with npm.")
        self.whole = json.loads(path.read_bytes(), object_hook=_allow_null)
        self.validator = Draft4Validator(self.whole)

    def check_request(self, method, template, request):
        operation = self.whole["paths"][template][method.lower()]
        parameters = [self._resolved(parameter) for parameter in operation.get("parameters", [])]
        known = {parameter["name"]: parameter["schema"] for parameter in parameters if parameter["in"] == "query"}
        for name, value in request.query.items():
            self._validate(int(value) if known[name].get("type") == "integer" else value, known[name])
        if request.fields:
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            assert set(request.fields) <= set(schema["properties"])
            self._validate(request.fields, schema)

    def reply(self, method, template, status, body):
        """The body, with blanks for the required fields that it lacks. It may have none that are not described."""
        response = self._resolved(self.whole["paths"][template][method.lower()]["responses"][str(status)])
        schema = response["content"]["application/json"]["schema"]
        filled = self._filled(body, schema)
        self._validate(filled, schema)
        return filled

    def _validate(self, value, schema):
        self.validator.evolve(schema=schema).validate(value)

    def _resolved(self, node):
        if "$ref" not in node:
            return node
        _, _, section, name = node["$ref"].split("/")
        return self._resolved(self.whole["components"][section][name])

    def _filled(self, value, schema):
        """`...` stands for a value that was not given."""
        schema = self._resolved(schema)
        if value is None or (value is ... and schema.get("or_null")):
            return None
        if "allOf" in schema:
            return self._filled(value, schema["allOf"][0])
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            given = set(value) if isinstance(value, dict) else set()
            choices = [self._resolved(choice) for choice in choices]
            choices = [self._resolved(choice.get("allOf", [choice])[0]) for choice in choices]
            fitting = [choice for choice in choices if given <= set(choice.get("properties", ()))]
            if "type" in given:  # it tells a ruleset's rules apart
                fitting = [each for each in fitting if value["type"] in each["properties"]["type"].get("enum", ())]
            return self._filled(value, (fitting or choices)[0])
        if isinstance(value, list):
            return [self._filled(item, schema["items"]) for item in value]
        if isinstance(value, dict) or (value is ... and schema["type"] == "object"):
            fields = dict.fromkeys(schema.get("required", ()), ...) | ({} if value is ... else value)
            return {name: self._filled(field, schema["properties"][name]) for name, field in fields.items()}
        return schema.get("enum", [BLANKS[schema["type"]]])[0] if value is ... else value
