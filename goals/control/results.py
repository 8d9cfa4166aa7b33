"""What the agents hand in, whose schemas and descriptions models see."""

from pydantic import Field

from cybernetics.config import CamelModel


class Report(CamelModel):
    summary: str = Field(description="What you did or found. If the subgoal was a question, the whole answer.")
    done: bool = Field(description="True only if the subgoal is wholly done.")
    artifacts: list[str] = Field(default=[], description="Paths of files that you made or changed.")
    evidence: str = Field(default="", description="What you ran or read, and what it showed.")
    next_step_thoughts: list[str] = Field(default=[], description="What you left undone, and other work worth doing.")
    question: str = Field(default="", description="Only if you cannot go on without a person's answer. It stops work.")

    @property
    def left_undone(self) -> list[str]:
        return self.next_step_thoughts if self.done else [self.summary, *self.next_step_thoughts]


class DeliveredReport(Report):
    """The report of work that becomes a commit."""

    commit_message: str = ""
    title: str = Field(default="", description="Of the pull request.")
    description: str = Field(default="", description="Of the pull request.")


class Criterion(CamelModel):
    criterion: str
    passed: bool = Field(alias="pass")
    evidence: str = Field(default="", description="What you saw for yourself.")


class Verdict(CamelModel):
    met: bool
    criteria: list[Criterion] = []
    gaps: list[str] = Field(default=[], description="What is still missing, each clear enough to act on.")
    concerns: list[str] = Field(default=[], description="What whoever confirms should know. It blocks nothing.")
    goal_itself_questionable: bool = Field(
        default=False, description="The objective is contradictory, impossible or rests on a false premise."
    )


class Item(CamelModel):
    step: str
    rationale: str = ""
    question: str | None = None


class Triage(CamelModel):
    auto: list[Item] = []
    defer: list[Item] = []
    reject: list[Item] = []
    human: list[Item] = []
