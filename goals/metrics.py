"""`/metrics` for Prometheus. All is read from the database, so every process gives the same answer."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from django.conf import settings
from django.db.models import Count, QuerySet, Sum
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cybernetics.jobs.leases import expired
from cybernetics.jobs.worker import live_workers
from cybernetics.models import Chain, Organisation
from goals.models import AgentRun, Conversation, Goal, Round, Status
from relay.models import Approval, WebhookDelivery

SPENDING = {
    "requests": ("model_requests", "Model calls that were answered."),
    "input_tokens": ("model_input_tokens", "Tokens sent to models."),
    "output_tokens": ("model_output_tokens", "Tokens received from models."),
    "usd": ("model_cost_usd", "The cost of calls to models with a known price."),
    "seconds": ("agent_seconds", "Time in model calls and tools."),
}


class Stored(Collector):
    def __init__(self) -> None:
        self.slugs = list(Organisation.objects.values_list("slug", flat=True))

    def collect(self) -> Iterator[Metric]:
        yield self._counted("goals", "Goals.", Goal.objects.all(), "status", Status.values)
        yield self._counted("rounds", "Rounds.", Round.objects.all(), "state", Round.State.values)
        turns = Conversation.objects.all()
        yield self._counted("conversations", "Conversations.", turns, "state", Conversation.State.values)
        deliveries, states = WebhookDelivery.objects.all(), WebhookDelivery.State.values
        yield self._counted("webhook_deliveries", "Deliveries in the log.", deliveries, "state", states, by="webhook")
        waiting = Approval.objects.filter(outcome="").count()
        yield GaugeMetricFamily("cybernetics_approvals_waiting", "Approvals that wait for a person.", waiting)
        abandoned = Round.objects.filter(expired(), state=Round.State.RUNNING).count()
        yield GaugeMetricFamily("cybernetics_rounds_abandoned", "Running rounds whose lease has expired.", abandoned)
        yield GaugeMetricFamily("cybernetics_workers", "Workers that are alive.", len(live_workers()))
        events = Chain.objects.aggregate(events=Sum("length", default=0))["events"]
        yield CounterMetricFamily("cybernetics_audit_events", "Events in all audit chains.", events)
        yield from _spending()

    def _counted(
        self, name: str, meaning: str, rows: QuerySet[Any], field: str, values: list[str], by: str = "board"
    ) -> Metric:
        """Counts the rows by organisation and `field`. Zeros are kept, so that no series vanishes."""
        family = GaugeMetricFamily(f"cybernetics_{name}", meaning, labels=["organisation", field])
        grouped = rows.order_by().values_list(f"{by}__organisation__slug", field).annotate(Count("pk"))
        counts = {(slug, value): count for slug, value, count in grouped}
        for labels in product(self.slugs, values):
            family.add_metric(labels, counts.get(labels, 0))
        return family


def _spending() -> Iterator[Metric]:
    grouped = AgentRun.objects.order_by().values_list("board__organisation__slug", "agent")
    rows = list(grouped.annotate(*(Sum(field) for field in SPENDING)))
    for index, (name, meaning) in enumerate(SPENDING.values()):
        family = CounterMetricFamily(f"cybernetics_{name}", meaning, labels=["organisation", "agent"])
        for slug, agent, *sums in rows:
            family.add_metric([slug, agent], sums[index])
        yield family


@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    """Serves the metrics. They cover all organisations, so they have a token of their own."""
    if not settings.METRICS_TOKEN:
        return JsonResponse({"detail": "Metrics are off. Set CYBERNETICS_METRICS_TOKEN."}, status=404)
    if not constant_time_compare(request.headers.get("Authorization", ""), f"Bearer {settings.METRICS_TOKEN}"):
        detail = "Send CYBERNETICS_METRICS_TOKEN, as `Authorization: Bearer TOKEN`."
        return JsonResponse({"detail": detail}, status=401, headers={"WWW-Authenticate": "Bearer"})
    return HttpResponse(generate_latest(Stored()), content_type=CONTENT_TYPE_LATEST)


urlpatterns = [path("metrics", metrics)]
