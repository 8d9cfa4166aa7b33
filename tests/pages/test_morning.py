"""After a night of goals, the pages say what needs a person, what landed, what is running and what it cost."""

import re
from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from cybernetics.models import Visit
from goals.models import Delivery, Goal, Message
from goals.projections.inbox import results_to_review
from tests.pages.night import GOALS, REFUSED, night
from tests.pages.test_review import part
from tests.support.model_server import call, fail, say
from tests.support.scripts import steps, writes

UPDATE = {"Live-Since": "0"}


def rows(page, section):
    found = page.text.partition(f'id="{section}"')[2].partition("</section>")[0]
    return [title.split()[0] for title in re.findall(r'<a class="plain[^>]*>([^<]+)', found)]


def test_the_morning_after(team):
    goals = night(team.organisation, team.member.user)
    places = [team.admin.api.get(f"/goals/{goal.pk}").json().get("place", "") for goal in goals.values()]
    assert places == [place for _board, _title, _status, place, _lines in GOALS]

    home, inbox = team.admin.web.get("/"), team.admin.web.get("/inbox/")
    assert "12 Needs you 5 Landed 2 Running $19.00" in part(home, "glance", "</nav>")
    waiting = {
        "stuck": ["The", "The", "Replace", "Run"],
        "paused": ["Move", "Add"],
        "unmerged": ["Keep", "Add"],  # a plan waits for the later one
        "met": ["Export", "Keep", "Fix", "Build"],
    }
    for page in (home, inbox):
        assert {section: rows(page, section) for section in waiting} == waiting
        assert [said for said in (REFUSED, "refused the token", "set-up command") if said not in page.text] == []
        assert "roundsPerSubgoal" not in page.text
    assert [goal.title.split()[0] for goal in results_to_review(team.admin.user)] == waiting["met"]
    assert rows(home, "landed") == ["Pay", "Build", "Check", "Reject", "Round"]
    assert (rows(home, "dropped"), rows(home, "running")) == (["Convert", "Cache"], ["Import", "Load"])
    merged = part(home, f"landed-{goals['Reject credit notes without an invoice'].pk}", "</li>")
    assert "Invoicing Merged Pull request 202 Proved by the agent’s tests 3 lines to read $0.20" in merged
    assert "Exam set aside" in part(inbox, goals["Fix the search for words with accents"].pk, "</li>")
    board = team.admin.web.get(f"/boards/{goals['Keep main green'].board_id}/")
    assert "4 Needs you 0 Running 2 Done" in part(board, "glance", "</nav>")

    without_payroll = team.member.web.get("/")
    assert "12 Needs you 4 Landed 1 Running $15.30" in part(without_payroll, "glance", "</nav>")
    assert [word for word in ("Payroll", "overtime", "timesheets") if word in without_payroll.text] == []
    assert rows(team.reviewer.web.get("/"), "met") == []


def test_the_home_page_leaves_out_what_says_nothing_or_misleads(team):
    goals = night(team.organisation, team.member.user)
    unread, failing = goals["Fix the search for words with accents"], goals["Add a page on being on call"]
    Delivery.objects.filter(state="open").update(state="pushed")
    Goal.objects.filter(pk=failing.pk).update(round_number=1, pause_cause="old-failures")
    Goal.objects.filter(status="running").update(status="paused")

    home = team.admin.web.get("/")

    assert "Merge the branch" in part(home, goals["Keep main green"].pk, "</li>")
    assert "Merge the branch" not in part(home, unread.pk, "</li>")
    assert "May these tests go on failing?" in part(home, failing.pk, "</li>")
    assert "Round 1" not in part(home, "paused", "</section>")
    assert "Not landed" not in part(home, goals["Import timesheets from the new clock"].pk, "</li>")
    assert 'id="running"' not in home.text
    assert "did not succeed.\n$ make deps" in home.text


def test_since_i_last_looked_moves_on_only_with_a_new_visit(team):
    def landed(query="", **headers):
        return rows(team.admin.web.get(f"/{query}", headers=headers), "landed")

    goals = night(team.organisation, team.member.user)
    everything = landed()
    assert landed() == landed(**UPDATE) == everything

    Visit.objects.update(looked_at=timezone.now() - timedelta(hours=4))
    assert landed(**UPDATE) == everything  # in a page that was left open
    assert landed() == landed() == landed("?period=never") == ["Pay", "Build", "Check"]
    assert landed("?period=week") == everything

    Goal.objects.update(updated_at=F("updated_at") - timedelta(days=2))
    Delivery.objects.filter(pk=goals["Keep main green"].lineage_id).update(state="merged", changed_at=timezone.now())
    assert landed() == ["Keep"]  # by when it was merged, not confirmed


def test_a_goal_in_a_folder_says_where_its_work_is(desk, model):
    model.task = writes("a.txt")
    held, dropped = desk.run(isolated=True), desk.run(isolated=True)
    assert desk.goal(held)["place"] == "copy"
    assert desk.act(held, "confirm")["place"] == "landed"
    desk.team.member.web.post(f"/goals/{dropped['goalId']}/cancel/")
    desk.team.member.web.post(f"/goals/{dropped['goalId']}/discard/")
    assert desk.goal(dropped)["place"] == "discarded"

    model.task = steps(fail(401, "No"))
    assert "place" not in desk.goal(desk.run(title="Refused"))
    assert ") failed in round 1. " in Message.objects.last().text
    assert "“Refused” failed in round 1." in desk.team.member.web.get(f"/boards/{desk.board.pk}/").text


def test_a_question_waits_until_it_is_replied_to_or_whoever_was_asked_writes(board, team, model, work):
    def waits_after(person, **given):
        person.web.post(f"/boards/{board.pk}/say/", {"text": "Hello", **given})
        work()
        return list(board.messages.filter(kind="question", waiting=True).values_list("pk", flat=True))

    model.session = steps(call("ask_user_question", question="Which one?"))
    [first] = waits_after(team.member)
    [_, second] = waits_after(team.colleague)
    model.session = steps(say("Noted."))
    assert waits_after(team.admin) == [first, second]
    assert waits_after(team.admin, answers=second) == [first]
    assert waits_after(team.member) == []
