import json
import re

import pytest
from jsonschema import Draft202012Validator

from gate.mcp.schemas import Offer

TEXT, NUMBER = {"type": "string"}, {"type": "number"}


def of(required=None, /, **properties):
    return {"type": "object", "properties": properties} | ({"required": required} if required else {})


def takes(offer, arguments):
    Draft202012Validator.check_schema(offer.schema)
    assert offer.schema["type"] == "object"
    assert not offer.schema.keys() & {"$ref", "$schema", "anyOf", "oneOf", "allOf"}
    return Draft202012Validator(offer.schema).is_valid(arguments)


@pytest.mark.parametrize("name", ["$top", "filter[name]", "名字", "a b", "", "x" * 65, "a\n"])
def test_an_odd_name_is_changed_on_the_way_out_and_back(name):
    inner = {"type": "object", "properties": {name: TEXT}, "required": [name], "default": {name: "kept"}}
    offer = Offer({"properties": {name: {"type": "array", "items": inner}, "top": TEXT}, "required": [name]})
    [plain] = offer.schema["required"]
    assert re.fullmatch(r"[A-Za-z0-9_]{1,64}", plain)
    assert takes(offer, {plain: [{plain: "a"}], "top": "b"})
    assert not takes(offer, {plain: [{}]})
    assert offer.as_listed({plain: [{plain: plain}], "top": "b"}) == {name: [{name: plain}], "top": "b"}


@pytest.mark.parametrize(
    ("value", "good", "bad"),
    [
        ({"type": "array", "items": [TEXT, NUMBER]}, ["a", 1, None], [1, "a"]),
        ({"type": "array", "items": [TEXT], "additionalItems": False}, ["a"], ["a", "b"]),
        ({"type": "array", "items": [TEXT], "additionalItems": NUMBER}, ["a", 1], ["a", "b"]),
        ({"type": "number", "minimum": 1, "exclusiveMinimum": True}, 2, 1),
        ({"type": "number", "maximum": 1, "exclusiveMaximum": False}, 1, 2),
        (of(a=TEXT | {"required": True}), {"a": ""}, {}),
        ({"type": "string", "$ref": "#/nowhere"}, "a", 1),
        ({"type": "array", "items": [TEXT, {"$ref": "#/properties/value/items/0"}]}, ["a", "b"], ["a", 1]),
        (of(**{"$a": TEXT, "b": {"$ref": "#/properties/value/properties/$a"}}), {"b": "a"}, {"b": 1}),
        ({"$ref": "#"}, {"value": {}}, {"value": 1}),
    ],
)
def test_older_forms_and_references_keep_their_meaning(value, good, bad):
    offer = Offer(of(value=value) | {"$schema": "http://json-schema.org/draft-07/schema#"})
    assert (takes(offer, {"value": good}), takes(offer, {"value": bad})) == (True, False)


@pytest.mark.parametrize("key", ["anyOf", "oneOf"])
def test_alternatives_at_the_top_keep_their_properties_and_their_rule(key):
    by_id = of(["id"], by={"const": "id"}, id=NUMBER, other={"$ref": f"#/{key}/0/properties/id"})
    choices = [by_id, {"$ref": "#/$defs/Named"}]
    offer = Offer({key: choices, "$defs": {"Named": of(["name"], by={"const": "name"}, name=TEXT)}})
    assert takes(offer, {"by": "id", "id": 1, "other": 2})
    assert takes(offer, {"by": "name", "name": "a"})
    assert not any(takes(offer, bad) for bad in ({"by": "age"}, {"name": 1}, {"other": "a"}))
    assert [each.get("required") for each in json.loads(offer.rules.partition(": ")[2])[key]] == [["id"], None]


@pytest.mark.parametrize("top", [{"$ref": "#/$defs/All"}, {"allOf": [{"$ref": "#/$defs/All"}, {"$ref": "#"}]}])
def test_what_always_holds_is_lifted_to_the_top(top):
    offer = Offer(top | {"$defs": {"All": of(["a"], a=TEXT)}})
    assert (takes(offer, {"a": ""}), takes(offer, {})) == (True, False)


def test_a_plain_schema_is_offered_as_it_is():
    schema = of(["a"], a={"$ref": "#/$defs/A"}, items=TEXT, required=TEXT) | {"$defs": {"A": TEXT}}
    assert (Offer(schema).schema, Offer(schema).rules) == (schema, "")
