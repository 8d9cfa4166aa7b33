from cybernetics.jobs.queue import app
from relay.webhooks.following import SEND_TASK
from relay.webhooks.sending import send_due

app.task(name=SEND_TASK)(send_due)
