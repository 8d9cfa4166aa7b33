from django.urls import path

from goals.pages import usage
from goals.pages.audit import archive, history, redaction

urlpatterns = [
    path("orgs/<slug:slug>/usage/", usage.usage, name="usage"),
    path("orgs/<slug:slug>/audit/", history.events, name="audit"),
    path("orgs/<slug:slug>/audit/export.<slug:format>", history.download, name="audit_export"),
    path("orgs/<slug:slug>/audit/chains/", history.chains, name="audit_chains"),
    path("orgs/<slug:slug>/audit/redact/", redaction.redact, name="redact"),
    path("orgs/<slug:slug>/audit/<slug:chain_id>/<int:seq>/", history.event, name="audit_event"),
    path("boards/<slug:board_id>/archive/", archive.archive_or_restore, name="board_archive"),
]
