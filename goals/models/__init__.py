from goals.models.changes import WorkspaceChange
from goals.models.conversation import Conversation, Message
from goals.models.goals import Amendment, Depth, Executor, Focus, Goal, Lineage, PauseReason, Status
from goals.models.revisions import Proposal, Revision
from goals.models.rounds import Round
from goals.models.runs import AgentRun, Step

__all__ = [
    "AgentRun",
    "Amendment",
    "Conversation",
    "Depth",
    "Executor",
    "Focus",
    "Goal",
    "Lineage",
    "Message",
    "PauseReason",
    "Proposal",
    "Revision",
    "Round",
    "Status",
    "Step",
    "WorkspaceChange",
]
