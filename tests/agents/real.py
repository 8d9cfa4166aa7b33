"""Codex, Claude Code and OpenCode themselves, against the scripted model. `make test-agents` installs and runs them."""

import io
from dataclasses import replace

import pytest
from django.core.management import call_command

from goals.models import Step
from tests.support.model_server import call, fail, say
from tests.support.model_server.answers import Tokens
from tests.support.scripts import role_of

SHELLS = {"exec_command": "cmd", "shell_command": "command", "Bash": "command", "bash": "command"}
USAGE = Tokens(input=1000, output=30, cache_read=400)


@pytest.mark.parametrize(
    ("name", "provider", "protocol"),
    [
        ("codex", "openai", "responses"),
        ("claude", "anthropic", ""),
        ("opencode", "openai", "chat"),
        ("opencode", "openai", "responses"),
        ("opencode", "anthropic", ""),
    ],
)
def test_a_check_catches_round_1_and_round_2_is_met(desk, model, settings, name, provider, protocol):
    settings.SERVER_PROVIDERS = {provider: {"api_key": model.KEY, "base_url": model.url}}
    settings.DEFAULT_MODEL, settings.OPENAI_PROTOCOL = f"{provider}/scripted", protocol
    served, ours = [], model.by_role

    def respond(request):
        if role_of(request) in ("verify", "triage"):
            return ours(request)
        served.append(request)
        second = "Round 2" in request.text
        shell = next((tool for tool in SHELLS if tool in request.tools), None)
        if not shell:  # it wants a title
            return replace(say("Notes"), usage=USAGE)
        if len(request.results) > second:
            return replace(say("I wrote the notes."), usage=USAGE)
        command = f"echo {'right' if second else 'wrong'} > notes.txt; env; cat notes.txt"
        return replace(call(shell, **{SHELLS[shell]: command}, description="Write them"), usage=USAGE)

    model.respond = respond
    call_command("addagent", name, stdout=io.StringIO())
    goal = desk.run(agent=name, executor="persistent", checks=["grep -q right notes.txt"], budget={"tokens": 1000})
    assert (goal["paused"]["reason"], len(served)) == ("budget", 1)
    goal = desk.act(goal, "budget", tokens=100_000)

    assert [round.get("failed") for round in goal["rounds"]] == [None, None]
    assert [round["checks"][0]["pass"] for round in goal["rounds"]] == [False, True]
    assert (goal["status"], goal["rounds"][1]["report"]["summary"]) == ("met", "I wrote the notes.")
    spent = goal["usage"]["agents"][name]
    assert (spent["requests"], spent["tokens"], spent["cacheReadTokens"]) == (
        len(served),
        len(served) * 1030,
        len(served) * 400,
    )
    assert any(len(request.results) == 2 for request in served), "its session was loaded again"
    assert {request.model for request in served} == {"scripted"}
    assert not any(
        "web_search" in str(tool.get("type")) for request in served for tool in request.body.get("tools", [])
    )
    assert not any("item_reference" in str(request.body) for request in served), "the provider stores nothing"
    assert not any(model.KEY in request.text for request in served)
    result = Step.objects.get(run__outside=name, run__round__number=2, kind=Step.Kind.RESULT)
    assert "CYBERNETICS_TASK_MODEL=scripted" in result.data["content"]
    assert [round["refusedHosts"] for round in goal["rounds"]] == [[], []]


def test_codex_ends_its_turn_on_a_refusal_and_the_round_still_fails(desk, model, settings):
    settings.SERVER_PROVIDERS = {"openai": {"api_key": model.KEY, "base_url": model.url}}
    settings.DEFAULT_MODEL, settings.OPENAI_PROTOCOL = "openai/scripted", "responses"
    model.respond = lambda request: fail(400, "Not with these tools")
    call_command("addagent", "codex", stdout=io.StringIO())
    goal = desk.run(agent="codex", depth="quick")
    assert (goal["status"], "Not with these tools" in goal["rounds"][0]["failed"]) == ("failed", True)
