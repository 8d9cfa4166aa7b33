"""Finds what a newer OpenAPI spec removes from an older one, or narrows in it."""

LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")
INFINITY = float("inf")


def breaks(old, new):
    for path, methods in old["paths"].items():
        for method, before in methods.items():
            where, after = f"{method} {path}", new["paths"].get(path, {}).get(method)
            if after is None:
                yield f"{where} is gone"
                continue
            for part, schema in _parts(before).items():
                if part not in _parts(after):
                    yield f"{where} {part} is gone"
                else:
                    sent = not part.startswith("reply")
                    yield from _compare(
                        _inlined(schema, old), _inlined(_parts(after)[part], new), f"{where} {part}", sent
                    )


def _parts(operation):
    parameters = operation.get("parameters", [])
    parts = {
        "parameters": {
            "properties": {each["name"]: each["schema"] for each in parameters},
            "required": [each["name"] for each in parameters if each.get("required")],
        }
    }
    bodies = {"body": operation.get("requestBody", {})} | {
        f"reply {code}": each for code, each in operation["responses"].items()
    }
    for name, body in bodies.items():
        parts |= {f"{name} {kind}": content.get("schema", {}) for kind, content in body.get("content", {}).items()}
    return parts


def _inlined(node, spec):
    if isinstance(node, list):
        return [_inlined(each, spec) for each in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _inlined(spec["components"]["schemas"][node["$ref"].rpartition("/")[2]], spec)
    return {key: _inlined(value, spec) for key, value in node.items()}


def _compare(old, new, where, sent):
    """What a program sends must still be taken. What it reads must still be there, with the types it had."""
    if "anyOf" in old or "anyOf" in new:
        olds, news = old.get("anyOf", [old]), new.get("anyOf", [new])
        if sent:
            lost = [each for each in olds if all(list(_compare(each, other, where, sent)) for other in news)]
        else:
            lost = [each for each in news if all(list(_compare(other, each, where, sent)) for other in olds)]
        yield from [f"{where} changed its types"] if lost else []
        return
    if old.get("type") != new.get("type"):
        yield f"{where} changed its type"
    if set(old.get("enum", [])) - set(new.get("enum", old.get("enum", []))):
        yield f"{where} lost a value"
    required_before, required_after = set(old.get("required", [])), set(new.get("required", []))
    for name in required_after - required_before if sent else required_before - required_after:
        yield f"{where}.{name} changed whether it is required"
    if sent and _is_tighter(old, new):
        yield f"{where} takes less"
    for name, schema in old.get("properties", {}).items():
        if name in new.get("properties", {}):
            yield from _compare(schema, new["properties"][name], f"{where}.{name}", sent)
        else:
            yield f"{where}.{name} is gone"
    for key in ("items", "additionalProperties"):
        if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
            yield from _compare(old[key], new[key], f"{where}[]", sent)


def _is_tighter(old, new):
    return (
        any(new.get(bound, -INFINITY) > old.get(bound, -INFINITY) for bound in LOWER_BOUNDS)
        or any(new.get(bound, INFINITY) < old.get(bound, INFINITY) for bound in UPPER_BOUNDS)
        or new.get("pattern") not in (None, old.get("pattern"))
        or ("enum" in new and "enum" not in old)
        or (new.get("additionalProperties") is False and old.get("additionalProperties") is not False)
    )
