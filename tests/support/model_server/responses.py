"""OpenAI's Responses protocol."""

from itertools import groupby
from uuid import uuid4

from tests.support.model_server.answers import Call
from tests.support.model_server.request import Turn, images_of, pieces, text_of


def schemas(body):
    return {tool["name"]: tool["parameters"] for tool in body.get("tools", []) if tool["type"] == "function"}


def turns(body):
    if body.get("instructions"):
        yield Turn("system", body["instructions"])
    for role, group in groupby(body["input"], _role):
        items = list(group)
        if role == "assistant":
            text = text_of([{"text": text_of(item["content"])} for item in items if "role" in item])
            yield Turn(role, text, [Call(i["name"], i["arguments"], i["call_id"]) for i in items if "call_id" in i])
        else:
            for item in items:
                content = item.get("content") or item.get("output")
                yield Turn(role, text_of(content), [], item.get("call_id", ""), images_of(content))


def _role(item):
    if item.get("type") == "function_call_output":
        return "tool"
    return item.get("role", "assistant").replace("developer", "system")


def whole(answer, model):
    response = {
        "id": f"resp_{uuid4().hex}",
        "object": "response",
        "created_at": 1,
        "model": model,
        "status": "completed",
    }
    if answer.truncated:
        response |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    if tokens := answer.usage:
        response["usage"] = {
            "input_tokens": tokens.input,
            "input_tokens_details": {"cached_tokens": tokens.cache_read},
            "output_tokens": tokens.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": tokens.input + tokens.output,
        }
    return response | {"output": list(_output(answer))}


def _output(answer):
    if answer.reasoning:
        summary = [] if answer.redacted else [{"type": "summary_text", "text": answer.reasoning}]
        yield {"type": "reasoning", "id": f"rs_{uuid4().hex}", "summary": summary, "encrypted_content": "sealed"}
    if answer.text:
        content = [{"type": "output_text", "text": answer.text, "annotations": []}]
        yield {
            "type": "message",
            "id": f"msg_{uuid4().hex}",
            "role": "assistant",
            "status": "completed",
            "content": content,
        }
    for call in answer.calls:
        yield {
            "type": "function_call",
            "id": f"fc_{uuid4().hex}",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments,
            "status": "completed",
        }


def events(answer, model):
    response = whole(answer, model)
    stream = [
        {
            "type": "response.created",
            "response": response | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None},
        }
    ]
    for index, item in enumerate(response["output"]):
        stream += [event | {"output_index": index, "item_id": item["id"]} for event in _item_events(item)]
    stream.append({"type": f"response.{response['status']}", "response": response})
    return [event | {"sequence_number": number} for number, event in enumerate(stream)]


def _item_events(item):
    emptied = {key: type(item[key])() for key in ("summary", "content", "arguments") if key in item}
    yield {"type": "response.output_item.added", "item": item | emptied}
    for part in item.get("summary", []):
        yield {"type": "response.reasoning_summary_part.added", "summary_index": 0, "part": part | {"text": ""}}
        for piece in pieces(part["text"]):
            yield {"type": "response.reasoning_summary_text.delta", "summary_index": 0, "delta": piece}
    for piece in pieces(text_of(item.get("content"))):
        yield {"type": "response.output_text.delta", "content_index": 0, "delta": piece, "logprobs": []}
    for piece in pieces(item.get("arguments", "")):
        yield {"type": "response.function_call_arguments.delta", "delta": piece}
    yield {"type": "response.output_item.done", "item": item}
