from relay.models.approvals import Approval, Outcome, Presence, RelayDecision, RelayPath
from relay.models.webhooks import Attempt, Cursor, Delivery, Topic, Webhook

__all__ = [
    "Approval",
    "Attempt",
    "Cursor",
    "Delivery",
    "Outcome",
    "Presence",
    "RelayDecision",
    "RelayPath",
    "Topic",
    "Webhook",
]
