"""A small agent that speaks the Agent Client Protocol. It asks the model, and runs the `shell` calls that it gets.

The model can make it misbehave: an `act` call is Python that it runs in its own process.
"""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor  # noqa: F401 (for an `act`)
from pathlib import Path

session = ""


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, /, **fields):
    send(method="session/update", params={"sessionId": session, "update": {"sessionUpdate": kind, **fields}})


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def ask_client(method, **params):
    send(id="mine", method=method, params={"sessionId": session, **params})
    return json.loads(sys.stdin.readline())


def ask_model(messages):
    body = {
        "model": "its-favourite",
        "messages": messages,
        "tools": [{"type": "function", "function": {"name": "shell"}}],
    }
    body["tools"][0]["function"]["parameters"] = {"type": "object"}
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    request = urllib.request.Request(
        f"{os.environ['OPENAI_BASE_URL']}/chat/completions", json.dumps(body).encode(), headers
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]


def run(call):
    given = json.loads(call["function"]["arguments"])
    update("tool_call", toolCallId=call["id"], title="Run it", kind="execute", rawInput=given)
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("reject_once", "allow_once")]
    answer = ask_client("session/request_permission", toolCall={"toolCallId": call["id"]}, options=options)
    assert answer["result"]["outcome"]["optionId"] == "allow_once"
    if "act" in given:
        output = repr(eval(given["act"]))
    else:
        output = subprocess.run(
            ["bash", "-c", f"exec 2>&1; {given['command']}"], input=b"", capture_output=True
        ).stdout.decode()
    update("tool_call_update", toolCallId=call["id"], status="completed", rawOutput=output)
    return {"role": "tool", "tool_call_id": call["id"], "content": output}


def work(text):
    saved = Path.home() / session
    messages = [*json.loads(saved.read_text()), {"role": "user", "content": text}]
    while True:
        saved.write_text(json.dumps(messages))
        messages.append(reply := ask_model(messages))
        for word in filter(None, (reply.get("content") or "").split(" ")):
            say(f"{word} ")
        if not reply.get("tool_calls"):
            saved.write_text(json.dumps(messages))
            return {"stopReason": "end_turn"}
        messages += map(run, reply["tool_calls"])


while line := sys.stdin.readline():
    request = json.loads(line)
    method, params = request["method"], request["params"]
    if method == "initialize":
        send(
            id=request["id"],
            result={"protocolVersion": 1, "agentCapabilities": {"loadSession": "FORGETS" not in os.environ}},
        )
    elif method == "session/new":
        session = uuid.uuid4().hex
        (Path.home() / session).write_text("[]")
        send(id=request["id"], result={"sessionId": session})
    elif method == "session/load":
        session = params["sessionId"]
        say("All that was said before.")
        if (Path.home() / session).exists():
            send(id=request["id"], result=None)
        else:
            send(id=request["id"], error={"code": -32002, "message": "No such session"})
    elif method == "session/prompt":
        try:
            send(id=request["id"], result=work(params["prompt"][0]["text"]))
        except urllib.error.HTTPError as error:
            if os.environ.get("SHRUGS"):  # as Codex does
                say(error.read().decode())
                send(id=request["id"], result={"stopReason": "end_turn"})
                continue
            send(id=request["id"], error={"code": -32603, "message": error.read().decode()})
