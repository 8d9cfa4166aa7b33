import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection
from django.db.models.signals import post_init

from cybernetics.access import TERMINAL
from cybernetics.actions.redaction import redact
from goals.actions.revise import decide_proposal
from goals.models import Goal, Proposal
from goals.pages.plan_graph import graphs_of
from goals.projections.plans import nodes_of
from tests.plans.making import accept, planned, propose
from tests.support.driving import ok, refused
from tests.support.model_server import call, say
from tests.support.scripts import steps
from tests.support.team import Api

DIAMOND = planned(d="bc", b="a", c="a", a="")


def test_the_session_agent_proposes_and_nothing_starts_until_a_person_accepts(desk, team, model):
    model.session = steps(call("cybernetics", action="plan", title="<b>Big</b>", goals=DIAMOND), say("Proposed."))
    desk.say("Do something large.")
    [plan] = desk.items("proposals")
    assert (plan["state"], plan["title"], Goal.objects.count()) == ("waiting", "<b>Big</b>", 0)
    assert model.asked("session")[-1].results == [f'{{"proposalId": {plan["id"]}}}']
    for page in ("/inbox/", f"/boards/{desk.board.pk}/"):
        text = team.member.web.get(page).text
        assert ("proposes a plan of 4 goals" in text, "<b>Big" in text) == (True, False)
    refused(team.agent.api.post(f"/proposals/{plan['id']}", decision="accept"), 403)

    ids = accept(desk, plan["id"])
    assert {key: desk.goal(goal)["after"] for key, goal in ids.items()} == {
        goal["key"]: [ids[key] for key in goal["after"]] for goal in DIAMOND
    }
    desk.settled(ids["a"])
    ok(desk.post(ids["a"], "confirm"))
    assert [desk.goal(ids[key])["rounds"][0]["state"] for key in "bcd"] == ["queued", "queued", "blocked"]
    page = f"/plans/{plan['id']}/"
    assert "1 of 4 confirmed" in team.reviewer.web.get(page, headers={"Live-Since": "1"}).text
    assert all(page in team.member.web.get(each).text for each in (f"/boards/{desk.board.pk}/", f"/goals/{ids['d']}/"))


def test_accepting_a_long_plan_reads_each_goal_only_once_or_twice(desk, team):
    """On SQLite it holds the one write lock, so its work must not grow with the square of the goals."""
    chain = [{"key": f"k{n}", "title": "Step", "after": [f"k{n - 1}"] if n else []} for n in range(50)]
    plan, loaded = Proposal.objects.get(pk=propose(desk, chain)), []

    def count(instance, **_):
        loaded.append(instance)

    post_init.connect(count, sender=Goal)
    decide_proposal(plan, actor=team.member.actor, accept=True)
    post_init.disconnect(count, sender=Goal)
    assert len(loaded) <= 3 * 50
    assert sorted(desk.board.rounds.values_list("state", flat=True)) == ["blocked"] * 49 + ["queued"]


def test_of_two_accepts_at_once_one_makes_the_goals(desk, team):
    plan = propose(desk, DIAMOND)

    def send(person):
        try:
            return Api(person.token).post(f"/proposals/{plan}", decision="accept").status_code
        finally:
            connection.close()

    with ThreadPoolExecutor() as threads:
        assert sorted(threads.map(send, [team.member, team.colleague])) == [200, 409]
    assert Goal.objects.count() == 4


def test_a_bad_plan_is_refused_with_its_cause(desk, team):
    [a] = planned(a="")
    for goals, status, cause in [
        ([], 422, "from 1 to 50"),
        ([a | {"key": str(key)} for key in range(51)], 422, "this has 51"),
        ([a, a], 422, "goals[1]: Two goals have the key"),
        (planned(a="b", b="c", c="a"), 422, "wait for each other"),
        (planned(a="a"), 422, "wait for each other"),
        (planned(a="z"), 422, "no goal with the key “z”"),
        ([a | {"title": " "}], 422, "title must not be empty"),
        ([a | {"key": ""}], 422, "key must not be empty"),
        ([a | {"cheks": []}], 422, "cheks"),
        ([a | {"title": "x" * 201}], 413, "goals[0]: title is too long"),
        ([a | {"mayChange": ["**"]}], 403, "Only a person"),
    ]:
        assert cause in refused(team.agent.api.tool(desk.board, "plan", goals=goals), status)
    assert "checks: a plan takes only" in refused(desk.tool("plan", goals=[a], checks=["true"]), 422)
    assert "only the action plan" in refused(desk.tool("start", title="x", goals=[a]), 422)
    assert not Proposal.objects.exists()
    for _ in range(10):
        propose(desk, [a])
    refused(desk.tool("plan", goals=[a]), 429)


def test_an_accept_that_fails_leaves_the_plan_as_it_was(desk, settings):
    plan = propose(desk, DIAMOND)
    settings.DEFAULT_MODEL = ""
    assert desk.api.post(f"/proposals/{plan}", decision="accept", goals=planned(x="")).status_code >= 400
    [found] = desk.items("proposals")
    assert (found["state"], len(found["goals"]), Goal.objects.count()) == ("waiting", 4, 0)


def test_a_program_can_edit_as_it_accepts_and_a_declined_plan_starts_nothing(desk):
    assert list(accept(desk, propose(desk, DIAMOND), goals=planned(x="", y="x"))) == ["x", "y"]
    declined = propose(desk, DIAMOND)
    assert ok(desk.api.post(f"/proposals/{declined}", decision="decline", reason="Too big"))["state"] == "declined"
    assert desk.items("messages")[-1]["text"] == "member declined the plan “d, b, c, a”. Their reason: Too big"
    refused(desk.api.post(f"/proposals/{declined}", decision="accept"), 409)
    assert Goal.objects.count() == 2


def test_a_person_edits_it_and_accepts_only_what_they_saw(desk, team):
    script = "test -f a &&\ntrue"
    plan = propose(desk, [*planned(b="a", c="b"), {"key": "a", "title": "a", "checks": [script]}])
    web, page = team.member.web, f"/plans/{plan}/"

    def version():
        return re.search(r'name="version" value="(\w+)"', web.get(page).text)[1]

    def edit(key, **fields):
        return web.post(f"{page}edit/?key={key}", fields)

    seen = version()
    assert script.replace("&", "&amp;") in web.get(f"{page}edit/?key=a").text
    assert edit("a", title="First", objective="Make a", checks="true\r\n", checks_whole_0=script).status_code == 302
    assert edit("a", title="a", brief="From an old page", **{"initial-title": "a"}).status_code == 302
    assert edit("", title="Extra", after=["c"]).status_code == 302
    assert "wait for each other" in edit("a", title="First", after=["c"]).text
    assert edit("b", remove="yes").status_code == 302
    assert edit("b", title="Gone").status_code == 404
    goals = [(each["title"], each["checks"], each["after"]) for each in desk.items("proposals")[0]["goals"]]
    assert goals == [("c", ["grep -q done c"], ["a"]), ("First", ["true", script], []), ("Extra", [], ["c"])]
    assert [event["actor"]["name"] for event in desk.events("plan.edited")] == ["member"] * 4

    assert web.post(f"/proposals/{plan}/", {"decision": "accept", "version": seen}).status_code == 409
    assert web.post(f"/proposals/{plan}/", {"decision": "accept", "version": version()}).url == page
    assert edit("a", title="Late").status_code == 409
    assert sorted(Goal.objects.values_list("title", flat=True)) == ["Extra", "First", "c"]


def test_a_redacted_plan_can_still_be_accepted(desk, team):
    plan = propose(desk, [{"key": "a", "title": "a", "brief": "Use hunter2hunter2"}])
    redact(team.organisation, "hunter2hunter2", actor=TERMINAL)
    assert desk.goal(accept(desk, plan)["a"])["brief"] == "Use [redacted]"


@pytest.mark.parametrize(
    ("order", "lines", "screens"),
    [
        ({"a": "", "b": "a", "c": "a", "d": "abc"}, 4, ["any"]),  # that d comes after a goes without saying
        ({"a": "", "b": "a", "c": "b", "x": "", "y": "", "d": "cx"}, 6, ["wide", "phone"]),
        ({f"g{n}": [] for n in range(49)} | {"z": [f"g{n}" for n in range(49)]}, 49, ["any"]),
    ],
)
def test_no_boxes_of_the_graph_overlap(desk, order, lines, screens):
    graphs = graphs_of(nodes_of(Proposal.objects.get(pk=propose(desk, planned(**order)))))
    assert [screen for _graph, screen in graphs] == screens
    for graph, _screen in graphs:
        assert (len(graph.boxes), len(graph.lines)) == (len(order), lines)
        for node, x, y in graph.boxes:
            assert 0 <= x <= graph.width - graph.box_width
            assert 0 <= y <= graph.height - graph.box_height
            assert [node] == [each for each, left, top in graph.boxes if top == y and abs(left - x) < graph.box_width]


def test_a_cycle_is_named_by_the_titles_that_the_page_shows(desk):
    goals = [{"key": "k", "title": "Add the table", "after": ["k"]}]
    assert "“Add the table” (k) → " in refused(desk.tool("plan", goals=goals), 422)
