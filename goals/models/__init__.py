from goals.models.changes import WorkspaceChange
from goals.models.checks import CheckRun, Exam, HiddenCheck
from goals.models.conversation import Conversation, Message
from goals.models.deliveries import Delivery
from goals.models.goals import Amendment, Depth, Executor, Focus, Goal, Lineage, PauseCause, PauseReason, Status
from goals.models.pulls import PullProof
from goals.models.revisions import Proposal, Revision
from goals.models.rounds import Round
from goals.models.routines import Routine, RoutineRun
from goals.models.runs import AgentRun, Step

__all__ = [
    "AgentRun",
    "Amendment",
    "CheckRun",
    "Conversation",
    "Delivery",
    "Depth",
    "Exam",
    "Executor",
    "Focus",
    "Goal",
    "HiddenCheck",
    "Lineage",
    "Message",
    "PauseCause",
    "PauseReason",
    "Proposal",
    "PullProof",
    "Revision",
    "Round",
    "Routine",
    "RoutineRun",
    "Status",
    "Step",
    "WorkspaceChange",
]
