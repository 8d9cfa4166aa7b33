from django.utils import timezone

from cybernetics.jobs.lanes import Lane
from cybernetics.jobs.queue import task
from relay.webhooks.dispatch import SEND_TASK, due
from relay.webhooks.sending import send_due

WEBHOOKS_AT_ONCE = 32


def waiting_webhooks(most: int) -> list[int]:
    return list(due(timezone.now()).order_by().values_list("webhook", flat=True).distinct()[:most])


def webhook_lane() -> Lane:
    return Lane(send_due, waiting_webhooks, places=WEBHOOKS_AT_ONCE)


task(SEND_TASK, webhook_lane())
