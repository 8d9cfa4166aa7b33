"""The Chat Completions protocol."""

from tests.support.model_server.answers import Call
from tests.support.model_server.request import Turn, images_of, pieces, text_of


def schemas(body):
    functions = [tool["function"] for tool in body.get("tools", []) if "function" in tool]
    return {function["name"]: function["parameters"] for function in functions}


def turns(body):
    for message in body["messages"]:
        calls = [Call(id=call["id"], **call["function"]) for call in message.get("tool_calls", [])]
        role = "system" if message["role"] == "developer" else message["role"]
        content = message.get("content")
        yield Turn(role, text_of(content), calls, message.get("tool_call_id", ""), images_of(content))


def whole(answer, model):
    message = {"role": "assistant", "content": answer.text or None}
    if answer.reasoning:
        message["reasoning_content"] = answer.reasoning
    if answer.calls:
        message["tool_calls"] = [_call(call, call.arguments) for call in answer.calls]
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(answer)}
    return _envelope("chat.completion", model, [choice]) | _usage(answer)


def events(answer, model):
    def chunk(finish_reason=None, **delta):
        return _envelope("chat.completion.chunk", model, [{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    yield chunk(role="assistant")
    yield from (chunk(reasoning_content=piece) for piece in pieces(answer.reasoning))
    yield from (chunk(content=piece) for piece in pieces(answer.text))
    for index, call in enumerate(answer.calls):
        yield chunk(tool_calls=[{"index": index, **_call(call, "")}])
        for piece in pieces(call.arguments):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    yield chunk(_finish_reason(answer))
    yield _envelope("chat.completion.chunk", model, []) | _usage(answer)
    yield "[DONE]"


def _envelope(kind, model, choices):
    return {"id": "chatcmpl-1", "object": kind, "created": 1, "model": model, "choices": choices}


def _call(call, arguments):
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _finish_reason(answer):
    return "length" if answer.truncated else "tool_calls" if answer.calls else "stop"


def _usage(answer):
    if not (tokens := answer.usage):
        return {}
    counts = {
        "prompt_tokens": tokens.input,
        "completion_tokens": tokens.output,
        "total_tokens": tokens.input + tokens.output,
    }
    return {"usage": counts | {"prompt_tokens_details": {"cached_tokens": tokens.cache_read}}}
