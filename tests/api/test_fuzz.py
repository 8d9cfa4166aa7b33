"""schemathesis against our own OpenAPI spec. For a longer run, set TEST_FUZZ_EXAMPLES."""

import os
from collections import Counter

import pytest
import schemathesis
from django.core.wsgi import get_wsgi_application
from hypothesis import Phase, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from goals.models import Proposal
from goals.tool import ToolArguments
from relay.models import Approval
from tests.support.model_server import call
from tests.support.scripts import report, runs, steps, triage

EXAMPLES = int(os.environ.get("TEST_FUZZ_EXAMPLES", 4))


@pytest.fixture
def real(team, board, model, work):
    """Values for path parameters that lead past the look-up, to a met goal, a proposal and an approval."""

    def start(**more):
        started = team.member.api.tool(board, "start", title="Goal", objective="Do it.", **more).json()
        work()
        return started["goalId"]

    model.task = steps(call("write", path="a.txt", content="a"), report(artifacts=["a.txt"], nextStepThoughts=["More"]))
    model.triage = steps(triage())
    goals = [start()]
    model.task = runs("true", network=True, reason="To ask.")
    goals.append(start(checks=["true"], isolated=True))
    team.agent.api.tool(board, "revise", goalId=goals[1], checks=[], reason="To propose.")
    return {
        "boards": [board.pk],
        "goals": goals,
        "routines": [team.member.api.post(f"/boards/{board.pk}/routines", title="Routine").json()["id"]],
        "orgs": [team.organisation.slug],
        "approvals": [Approval.objects.get().pk],
        "proposals": [Proposal.objects.get().pk],
    }


def test_no_request_gets_a_server_error(team, real, monkeypatch):
    # No worker runs here, so a wait for a round would only run out.
    monkeypatch.setattr(ToolArguments, "patience", 0)
    schema = schemathesis.openapi.from_wsgi("/api/v1/openapi.json", get_wsgi_application())
    statuses, failures = Counter(), []

    def send(case, pick):
        if pick and case.path_parameters:
            keys = real[case.path.split("/")[3]]
            known = {"round": 1, "index": 0}
            case.path_parameters = {name: known.get(name, keys[pick % len(keys)]) for name in case.path_parameters}
        if case.path.endswith("/clone"):
            case.body = {"url": "not an address"}  # so that nothing is contacted
        response = case.call(headers={"Authorization": f"Bearer {team.admin.token}"})
        statuses[response.status_code] += 1
        if response.status_code >= 500 or (response.status_code >= 400 and list(response.json()) != ["detail"]):
            failures.append((response.status_code, case.method, case.path, case.query, case.body))

    for found in schema.get_all_operations():
        cases = st.one_of([found.ok().as_strategy(generation_mode=mode) for mode in GenerationMode])
        fuzz = given(cases, st.sampled_from([1, 2, 3, 4, 0]))(send)
        hypothesis_settings(max_examples=EXAMPLES, phases=[Phase.generate])(fuzz)()

    assert failures == []
    assert {200, 404, 409, 422} <= set(statuses), statuses
    print(statuses)
