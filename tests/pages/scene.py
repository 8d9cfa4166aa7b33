"""A board with one of everything that a page shows, made by running it."""

from types import SimpleNamespace

from django.core.files.uploadedfile import SimpleUploadedFile
from PIL import Image

from goals.actions.messages import post_message
from goals.actions.revise import revise_goal
from goals.actions.start import create_goal
from goals.inputs import GoalInput
from tests.support.model_server import call
from tests.support.scripts import report, steps, triage, verdict

SCREENSHOT = "task-1-notes.png"


def start(board, person, **given):
    return create_goal(board, GoalInput(**{"title": "Write the notes", **given}), actor=person.actor).goal


def build_scene(board, team, model, work, saying="Write the notes"):
    """Wherever a person or a model chooses the words, they are `saying`."""
    item = {"step": saying, "rationale": saying}
    reported = report(saying, artifacts=["notes.html", saying], evidence=saying, nextStepThoughts=[saying])
    criteria = [{"criterion": saying, "pass": True, "evidence": saying}]
    model.task = steps(call("write", path="notes.html", content=saying), reported)
    model.verify = steps(verdict(criteria=criteria))
    model.triage = steps(triage(defer=[item], reject=[item]))
    goal = start(board, team.member, title=saying, brief=saying, checks=[f"cat notes.html # {saying}"])
    work()
    (screenshots := goal.rounds.get().screenshots_folder).mkdir(parents=True)
    Image.new("RGB", (16, 10)).save(screenshots / SCREENSHOT)

    model.task = steps(call("bash", command=f"true # {saying}", network=True, reason=saying))
    model.session = steps(call("ask_user_question", question=saying, options=[saying, "No"]))
    asking = start(board, team.member, title=saying, isolated=True)
    message = post_message(board, saying, actor=team.member.actor, files=[SimpleUploadedFile("a.txt", b"attached")])
    work()
    proposal = revise_goal(asking, GoalInput(objective=f"{saying} again", reason=saying), actor=team.agent.actor)
    run, approval = goal.rounds.get().runs.first(), board.approvals.get()
    return SimpleNamespace(board=board, goal=goal, run=run, message=message, approval=approval, proposal=proposal)
