"""The relay's pages in Django admin: its decisions, and webhooks with their delivery log."""

import json
from collections.abc import Iterable
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from cybernetics.web.admin_base import (
    ActionAdmin,
    ActionForm,
    ReadOnlyAdmin,
    SecretField,
    actor_of,
    administers,
    is_operator,
    showing_refusal,
)
from relay.models import Attempt, RelayDecision, Topic, Webhook, WebhookDelivery
from relay.webhooks.actions import add_webhook, remove_webhook, resend, send_test, update_webhook


@admin.register(RelayDecision)
class RelayDecisionAdmin(ReadOnlyAdmin):
    organisation_path = "board__organisation"
    fields = ["at", "board", "approval", "goal", "arguments", "path", "outcome", "decided_by", "elapsed_ms", "imported"]
    list_display = ["at", "board", "approval", "path", "outcome", "decided_by", "elapsed_ms"]
    list_filter = ["outcome", "path", ("board", admin.RelatedOnlyFieldListFilter)]
    list_select_related = ["board", "approval"]
    ordering = ["-id"]
    history_filter = {"board": "board_id"}

    @admin.display(description=_("goal"))
    def goal(self, decision: RelayDecision) -> str:
        return decision.approval.goal_id if decision.approval else "-"

    @admin.display(description=_("arguments"))
    def arguments(self, decision: RelayDecision) -> str:
        return json.dumps(decision.approval.args, ensure_ascii=False) if decision.approval else "-"

    @admin.display(description=_("decided by"))
    def decided_by(self, decision: RelayDecision) -> str:
        """Who answered, or a dash for a step that only passed the request on."""
        approval = decision.approval
        return approval.decided_by if approval and approval.outcome == decision.outcome else "-"


class WebhookForm(ActionForm):
    url = SecretField(
        label=_("URL"), help_text=_("Stored encrypted; only its host is shown again. Blank keeps the stored one.")
    )
    topics = forms.MultipleChoiceField(label=_("Send when"), choices=Topic, widget=forms.CheckboxSelectMultiple)
    secret = SecretField(
        label=_("New signing secret"), help_text=_("whsec_ and Base64. Blank keeps the stored one, or makes the first.")
    )
    seen_host = forms.CharField(required=False, widget=forms.HiddenInput)

    class Meta:
        help_texts = {
            "private_boards": _("Whoever reads the messages then sees those boards’ titles and goals."),
            "enabled": _("What happens while it is disabled is not sent afterwards."),
            "allow_private": _(
                "Lets the URL lead to this server or its network. Only the operator can grant it, and it ends when "
                "an admin changes the URL."
            ),
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["seen_host"] = self.instance.host
        self.initial["topics"] = self.instance.topics or Topic.values

    @property
    def changes(self) -> dict[str, Any]:
        changes = super().changes
        return changes and changes | {"seen_host": self.cleaned_data["seen_host"]}


@admin.register(Webhook)
class WebhookAdmin(ActionAdmin):
    form = WebhookForm
    list_display = ["name", "host", "format", "enabled", "log", "organisation"]
    actions = ["send_a_test"]
    readonly_once_saved = ["host", "signing_secret", "log"]
    operator_fields = ["allow_private"]
    update = staticmethod(update_webhook)
    remove = staticmethod(remove_webhook)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        content = ["format", "topics", "private_boards"]
        if obj is None:
            private = ["allow_private"] if is_operator(request) else []
            return ["organisation", "name", "url", *private, *content, "secret", "enabled"]
        address = ["host", "url", "allow_private", "seen_host"]
        return ["organisation", "name", *address, *content, "signing_secret", "secret", "enabled", "log"]

    @admin.display(description=_("signing secret"))
    def signing_secret(self, webhook: Webhook) -> str:
        if not webhook.secret:
            return str(_("Unreadable since the server's secret changed. Enter it again."))
        shown = _("Show"), webhook.secret, render_to_string("parts/copy.html")
        return format_html("<details><summary>{}</summary><code>{}</code> {}</details>", *shown)

    @admin.display(description=_("delivery log"))
    def log(self, webhook: Webhook) -> str:
        return format_html('<a href="{}">{}</a>', _log_url(webhook), _("Deliveries"))

    @admin.action(description=_("Send a test"), permissions=["change"])
    def send_a_test(self, request: HttpRequest, webhooks: Iterable[Webhook]) -> None:
        for webhook in list(webhooks):
            with showing_refusal(request):
                send_test(webhook, actor=actor_of(request))
                sent = _("A test is on its way to “%(name)s”. The delivery log shows how it went.")
                self.message_user(request, sent % {"name": webhook.name}, messages.SUCCESS)

    def test_saved(self, request: HttpRequest, webhook: Webhook) -> HttpResponse:
        self.send_a_test(request, [webhook])
        return redirect(_log_url(webhook))

    def carry_out(self, request: HttpRequest, form: Any, formsets: Any, *, change: bool) -> None:
        granted = Webhook.objects.filter(pk=form.instance.pk, allow_private=True)
        was_granted = granted.exists()
        super().carry_out(request, form, formsets, change=change)
        if was_granted and not granted.exists() and not is_operator(request):
            ended = _(
                "With the new URL, this webhook may no longer reach a private address. If it needs to, nothing is "
                "delivered until the server's operator allows that again."
            )
            self.message_user(request, ended, messages.WARNING)

    def create(self, seen_host: str, **values: Any) -> Webhook:
        return add_webhook(**values)


class AttemptInline(admin.TabularInline):  # type: ignore[type-arg]
    model = Attempt
    fields = readonly_fields = ("at", "status", "detail", "elapsed_ms")

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return administers(request)


@admin.register(WebhookDelivery)
class WebhookDeliveryAdmin(ReadOnlyAdmin):
    organisation_path = "webhook__organisation"
    fields = ["id", "webhook", "event_type", "goal", "state", "created_at", "due_at"]
    list_display = ["event_type", "state", "last_answer", "created_at", "webhook", "tries", "due_at", "id"]
    list_filter = ["state", ("webhook", admin.RelatedOnlyFieldListFilter)]
    list_select_related = ["webhook", "event"]
    inlines = [AttemptInline]
    actions = ["send_again"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        last = Attempt.objects.filter(delivery=OuterRef("pk")).order_by("-id")[:1]
        answer = {f"last_{name}": Subquery(last.values(name)) for name in ("status", "detail")}
        deliveries: QuerySet[Any] = super().get_queryset(request).annotate(**answer)
        return deliveries

    @admin.display(description=_("event"))
    def event_type(self, delivery: WebhookDelivery) -> str:
        return delivery.event.type

    @admin.display(description=_("goal"))
    def goal(self, delivery: WebhookDelivery) -> str:
        return delivery.event.goal_id

    @admin.display(description=_("last answer"))
    def last_answer(self, delivery: Any) -> str:
        return f"{delivery.last_status or ''} {delivery.last_detail or ''}".strip()

    @admin.action(description=_("Resend"), permissions=["view"])
    def send_again(self, request: HttpRequest, deliveries: Iterable[WebhookDelivery]) -> None:
        with showing_refusal(request):
            for delivery in list(deliveries):
                resend(delivery, actor=actor_of(request))
            self.message_user(request, _("They are on their way again."), messages.SUCCESS)


def _log_url(webhook: Webhook) -> str:
    return reverse("admin:relay_webhookdelivery_changelist", query={"webhook__id__exact": webhook.pk})
