"""What the agents do, behind an endpoint that fails now and then.

Every command appends a mark of its own to a ledger in the workspace, so one that ran twice shows there.
The ledger is Markdown, since a standing decision confirms prose that no check holds.
"""

import re
from collections import Counter
from random import Random
from uuid import uuid4

from tests.support.model_server import call, drop, fail, hang, say
from tests.support.scripts import ScriptedModel, report, role_of, verdict

FAULT_RATE = 0.12
FAULTS_IN_A_ROW = 2
"""Fewer than a call's retries, so that no goal has an excuse to fail."""
FAULTS = {"hang": hang(), "drop": drop(), "429": fail(429, headers={"Retry-After": 1}), "500": fail(500)}
UNKNOWN = "its outcome is unknown"


def objective(job):
    return f"Do job-{job}."


def check(job):
    return f"grep -q done done-{job}"


class UnreliableModel(ScriptedModel):
    def __init__(self, seed):
        super().__init__()
        self.seed, self.faults, self.failed_in_a_row = seed, Counter(), Counter()
        self.task, self.verify, self.session = work, verify, converse
        self.respond = self.unreliably

    def unreliably(self, request):
        subject = (role_of(request), *re.findall(r"(?:job|note)-\d+", request.text)[-1:], request.step)
        dice = Random(f"{self.seed} {subject} {self.failed_in_a_row[subject]}")
        if self.failed_in_a_row[subject] < FAULTS_IN_A_ROW and dice.random() < FAULT_RATE:
            name = dice.choice(list(FAULTS))
            self.failed_in_a_row[subject] += 1
            self.faults[name] += 1
            return FAULTS[name]
        return self.by_role(request).after(dice.uniform(0.1, 0.8))


def work(request):
    """Told that an outcome is unknown, it takes that step again with a new call."""
    job = int(re.search(r"job-(\d+)", request.text)[1])
    mark = f"mark-{uuid4().hex}"
    command = f"echo {mark} >> ledger-{job}.md; sleep 1; echo {mark}"
    asks = {"network": True, "reason": "To need an approval."} if job % 6 == 0 else {}
    plan = [
        call("bash", command=command),
        call("write", path=f"done-{job}", content="done\n"),
        call("bash", command=command, **asks),
        report("It shines." if "needs a polish" in request.text else "Done."),
    ]
    return plan[sum(UNKNOWN not in result for result in request.results)]


def verify(request):
    """Every fifth job takes two rounds."""
    job = int(re.search(r"job-(\d+)", request.text)[1])
    return (
        verdict(False, gaps=["It needs a polish."]) if job % 5 == 0 and "It shines" not in request.text else verdict()
    )


def converse(request):
    """Starts the goal that a note asks for, and then names the notes that it has not yet answered."""
    last = request.turns[-1]
    if last.role == "user" and (wanted := re.search(r"Please start number (\d+)", last.text)):
        job = wanted[1]
        return call("cybernetics", action="start", title=f"Job {job}", objective=objective(job), checks=[check(job)])
    answered = re.findall(r"note-\d+", " ".join(turn.text for turn in request.turns if turn.role == "assistant"))
    notes = re.findall(r"note-\d+", " ".join(request.user_texts))
    return say(" ".join(["Noted.", *(note for note in notes if note not in answered)]))
