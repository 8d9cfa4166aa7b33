"""What admins do with webhooks. The audit log gets the host, and never the URL or the signing secret."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import httpx2
from django.utils import timezone
from django.utils.translation import gettext as _

from cybernetics import limits, network
from cybernetics.access import Actor, Right, authorise
from cybernetics.audit import changing, read_again, record
from cybernetics.errors import Conflict, Invalid, TooFast
from cybernetics.jobs.queue import enqueue
from cybernetics.masking import storable
from cybernetics.models import Organisation
from relay.models import Topic, Webhook, WebhookDelivery
from relay.webhooks import dispatch, messages
from relay.webhooks.dispatch import PENDING

MOST_WEBHOOKS = 20
MOST_WAITING_TESTS = 10
URL_LENGTH = 2000
KEY_BYTES = range(24, 65)


def add_webhook(organisation: Organisation, *, actor: Actor, name: str, url: str, **values: Any) -> Webhook:
    """`values` are those of `update_webhook`. With no `secret`, one is made."""
    with changing(organisation, actor=actor, right=Right.MANAGE):
        if organisation.webhooks.count() >= MOST_WEBHOOKS:
            raise Conflict(_("An organisation can have %(count)s webhooks.") % {"count": MOST_WEBHOOKS})
        webhook = Webhook(organisation=organisation, topics=Topic.values)
        webhook.secret = messages.new_secret()
        _apply(webhook, actor, {"name": name, "url": url, **values})
        webhook.save()
        dispatch.start_from_now(webhook)
        record(organisation, "webhook.added", {"webhookId": webhook.pk, "after": _described(webhook)}, actor=actor)
    return webhook


def update_webhook(webhook: Webhook, *, actor: Actor, seen_host: str = "", **changes: Any) -> None:
    """Any of `name`, `url`, `secret`, `format`, `topics`, `private_boards`, `enabled` and `allow_private`.

    `seen_host` is the host that the operator was looking at when they allowed a private address.
    """
    with _changing(webhook, actor):
        if changes.get("allow_private") and "url" not in changes and seen_host not in ("", webhook.host):
            raise Conflict(_("allowPrivate: the host has changed to %(host)s meanwhile.") % {"host": webhook.host})
        before, secrets = _described(webhook), {"url": webhook.url, "secret": webhook.secret}
        _apply(webhook, actor, changes)
        replaced = [name for name, value in secrets.items() if getattr(webhook, name) != value]
        if (after := _described(webhook)) == before and not replaced:
            return
        webhook.save()
        if webhook.enabled and not before["enabled"]:
            dispatch.start_from_now(webhook)
        change = {"webhookId": webhook.pk, "replaced": replaced, "before": before, "after": after}
        record(webhook.organisation, "webhook.changed", change, actor=actor)


def remove_webhook(webhook: Webhook, *, actor: Actor) -> None:
    with _changing(webhook, actor):
        change = {"webhookId": webhook.pk, "before": _described(webhook)}
        webhook.delete()
        record(webhook.organisation, "webhook.removed", change, actor=actor)


def send_test(webhook: Webhook, *, actor: Actor) -> WebhookDelivery:
    with _changing(webhook, actor, sends=True):
        if webhook.deliveries.filter(state=PENDING, event__type=messages.TEST).count() >= MOST_WAITING_TESTS:
            raise TooFast(_("%(count)s tests are still waiting to be delivered.") % {"count": MOST_WAITING_TESTS})
        event = record(
            webhook.organisation, messages.TEST, {"webhookId": webhook.pk, "name": webhook.name}, actor=actor
        )
        enqueue(dispatch.SEND_TASK, webhook.pk)
        return WebhookDelivery.objects.create(webhook=webhook, event=event)


def resend(delivery: WebhookDelivery, *, actor: Actor) -> None:
    """Sends it now, under the same id, and with all its retries again."""
    webhook = delivery.webhook
    with _changing(webhook, actor, sends=True):
        WebhookDelivery.objects.filter(pk=delivery.pk).update(state=PENDING, tries=0, due_at=timezone.now())
        data = {"webhookId": webhook.pk, "name": webhook.name, "deliveryId": delivery.pk}
        record(webhook.organisation, "webhook.resent", data, actor=actor)
        enqueue(dispatch.SEND_TASK, webhook.pk)


@contextmanager
def _changing(webhook: Webhook, actor: Actor, *, sends: bool = False) -> Iterator[None]:
    """The webhook is read again, under the lock that sweeps and senders also take."""
    with changing(webhook.organisation, actor=actor, right=Right.MANAGE):
        read_again(webhook, _("This webhook has been removed."), Webhook.objects.select_for_update())
        if sends and not webhook.enabled:
            raise Conflict(_("The webhook “%(name)s” is disabled.") % {"name": webhook.name})
        yield


def _apply(webhook: Webhook, actor: Actor, values: dict[str, Any]) -> None:
    """Checks the values, and sets them on the webhook without saving it."""
    if "name" in values:
        webhook.name = storable(limits.required("name", values["name"], limits.NAME))
        if webhook.organisation.webhooks.filter(name=webhook.name).exclude(pk=webhook.pk).exists():
            raise Conflict(_("name: another webhook has this name."))
    if "url" in values and (url := limits.required("url", values["url"], URL_LENGTH)) != webhook.url:
        webhook.host, webhook.url = _host_of(url), url
        # The operator allowed one address, and not whatever an admin types next.
        webhook.allow_private &= actor.is_operator
    if values.get("allow_private", webhook.allow_private) != webhook.allow_private:
        authorise(actor, webhook.organisation_id, Right.OPERATE)
    if secret := values.get("secret"):
        if len(messages.key_of(secret)) not in KEY_BYTES:
            raise Invalid(_("secret must be whsec_ followed by 24 to 64 bytes in Base64."))
        webhook.secret = secret
    if "format" in values:
        [webhook.format] = _chosen("format", [values["format"]], Webhook.Format.values)
    if "topics" in values:
        webhook.topics = _chosen("topics", values["topics"], Topic.values)
    for name in values.keys() & {"allow_private", "private_boards", "enabled"}:
        setattr(webhook, name, values[name])


def _host_of(url: str) -> str:
    with suppress(httpx2.InvalidURL, UnicodeError):
        parts = httpx2.URL(url)
        plain = " " not in url and 0 < len(parts.raw_host) <= 253 and b"%" not in parts.raw_host
        if plain and parts.host and network.is_http_url(url):
            return parts.netloc.decode()
    raise Invalid(_("url must be an http:// or https:// address with a host name."))


def _chosen(field: str, given: Sequence[str], choices: list[str]) -> list[str]:
    if not given or set(given) - set(choices):
        raise Invalid(_("%(field)s: choose from %(choices)s.") % {"field": field, "choices": ", ".join(choices)})
    return [choice for choice in choices if choice in given]


def _described(webhook: Webhook) -> dict[str, Any]:
    fields = {name: getattr(webhook, name) for name in ("name", "host", "format", "topics", "enabled")}
    return fields | {"allowPrivate": webhook.allow_private, "privateBoards": webhook.private_boards}
