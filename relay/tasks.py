from cybernetics.jobs.queue import task
from relay.webhooks.following import SEND_TASK
from relay.webhooks.sending import send_due

task(SEND_TASK, send_due)
