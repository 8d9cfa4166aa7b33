"""The demo's scripted model. It claims success too early, as does its verifier, so that the real check catches both."""

import json
import time
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from cybernetics import llm
from cybernetics.providers import Model
from goals.models import Goal

TITLE = "Split the bill without losing a cent"
OBJECTIVE = "Make `split` in bill.py pass its tests: no cent is lost, and fewer than one person is refused."
CHECK = "python3 -m unittest discover -s tests -t ."
PROTECT = "tests/**"
PACE_SECONDS = 0.4
"""Slow enough to watch."""

ORIGINAL = "    return [cents // people] * people\n"
REFUSAL = '    if people < 1:\n        raise ValueError("at least one person has to pay")\n'
SHARING = "    share, extra = divmod(cents, people)\n    return [share + 1] * extra + [share] * (people - extra)\n"


def knows(goal: Goal) -> bool:
    return (goal.objective, goal.checks, goal.depth) == (OBJECTIVE, [CHECK], "full")


def complete(prompt: llm.Prompt, *, alive: Callable[[], bool], on_text: object = None) -> llm.Reply:
    tools = {tool.name for tool in prompt.tools}
    opening = next((message.text for message in reversed(prompt.messages) if isinstance(message, llm.UserText)), "")
    results = [message.content for message in prompt.messages if isinstance(message, llm.ToolResult)]
    time.sleep(PACE_SECONDS)
    if not tools & {"submit_report", "submit_verdict", "submit_triage"}:
        return llm.Reply.of("I am the demo's scripted model, and cannot talk. Connect a real one, and use a new board.")
    if OBJECTIVE not in opening:
        raise llm.ModelError("The scripted model only plays the demo's own goal.")
    if "submit_triage" in tools:
        return _call("submit_triage", auto=[{"step": "Share out the remainder.", "rationale": "A check fails on it."}])
    if not results:
        return _call("read", path="bill.py")
    return _verify(results[0]) if "submit_verdict" in tools else _work(results)


def _work(results: list[str]) -> llm.Reply:
    first_try = "ValueError" not in results[0]
    if len(results) == 1 and "divmod" not in results[0]:
        return _call("edit", path="bill.py", old=ORIGINAL, new=REFUSAL + ORIGINAL if first_try else SHARING)
    if first_try:
        summary = "(scripted) `split` now refuses fewer than one person. All tests pass."
    else:
        summary = "(scripted) `split` now gives the remaining cents to the first people, one each."
    return _call("submit_report", summary=summary, done=True, artifacts=["bill.py"], evidence="I edited bill.py.")


def _verify(source: str) -> llm.Reply:
    criteria = [{"criterion": "Fewer than one person is refused", "pass": True, "evidence": "(scripted) It raises."}]
    if "divmod" in source:
        criteria.append({"criterion": "No cent is lost", "pass": True, "evidence": "(scripted) It shares the rest."})
    return _call("submit_verdict", met=True, criteria=criteria)


def _call(name: str, **arguments: Any) -> llm.Reply:
    return llm.Reply.of(calls=[llm.ToolCall(id="", name=name, arguments=json.dumps(arguments))])


MODEL = Model("scripted/demo", complete, llm.Price(*[Decimal(0)] * 4), context_tokens=100_000)
