"""Anthropic's Messages protocol."""

import json

from tests.support.model_server.answers import Call
from tests.support.model_server.request import Turn, images_of, pieces, text_of


def schemas(body):
    return {tool["name"]: tool["input_schema"] for tool in body.get("tools", []) if "input_schema" in tool}


def turns(body):
    if body.get("system"):
        yield Turn("system", text_of(body["system"]))
    for message in body["messages"]:
        content = message["content"]
        blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
        if message["role"] == "assistant":
            calls = [Call(b["name"], json.dumps(b["input"]), b["id"]) for b in blocks if b["type"] == "tool_use"]
            yield Turn("assistant", text_of(blocks), calls)
            continue
        for block in blocks:
            if block["type"] == "tool_result":
                yield Turn("tool", text_of(block["content"]), [], block["tool_use_id"], images_of(block["content"]))
            else:
                yield Turn(message["role"], block["text"])


def whole(answer, model):
    content = [*_prose(answer), *(_tool_use(call, _input(call)) for call in answer.calls)]
    return _message(answer, model) | {"content": content, "stop_reason": _stop_reason(answer)}


def events(answer, model):
    message = _message(answer, model)
    yield {"type": "message_start", "message": message}
    blocks = [*map(_streamed, _prose(answer))]
    for call in answer.calls:
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(call.arguments)]
        blocks.append((_tool_use(call, {}), deltas))
    for index, (start, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": _stop_reason(answer)}, "usage": message["usage"]}
    yield {"type": "message_stop"}


def _prose(answer):
    if answer.redacted:
        yield {"type": "redacted_thinking", "data": "sealed"}
    elif answer.reasoning:
        yield {"type": "thinking", "thinking": answer.reasoning, "signature": "sealed"}
    if answer.text:
        yield {"type": "text", "text": answer.text}


def _streamed(block):
    """The block's empty start, and the deltas that fill it."""
    fields = [name for name in ("text", "thinking", "signature") if name in block]
    deltas = [{"type": f"{name}_delta", name: piece} for name in fields for piece in pieces(block[name])]
    return block | dict.fromkeys(fields, ""), deltas


def _tool_use(call, arguments):
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


def _input(call):
    """Only a stream can carry broken arguments in this protocol."""
    try:
        return json.loads(call.arguments)
    except ValueError:
        return {}


def _stop_reason(answer):
    return "max_tokens" if answer.truncated else "tool_use" if answer.calls else "end_turn"


def _message(answer, model):
    usage = {"input_tokens": 0, "output_tokens": 0}
    if tokens := answer.usage:
        usage = {
            "input_tokens": tokens.input - tokens.cache_read - tokens.cache_write,
            "output_tokens": tokens.output,
            "cache_read_input_tokens": tokens.cache_read,
            "cache_creation_input_tokens": tokens.cache_write,
        }
    return {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage}
