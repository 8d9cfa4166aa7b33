from functools import partial
from typing import Any

from django.apps import AppConfig
from django.utils.module_loading import import_string
from django.utils.translation import gettext_lazy as _

# The calls that go upward, from the layers below.
RECEIVERS = {
    "relay.approvals.approval_decided": "goals.sweep.wake_round",
    "cybernetics.actions.config.settings_changed": "goals.actions.budgets.wake_after_settings_change",
    "cybernetics.access.access_changed": "goals.routines.actions.stop_after_access_change",
}


class GoalsConfig(AppConfig):
    name = "goals"
    verbose_name = _("Goals")

    def ready(self) -> None:
        for signal, receiver in RECEIVERS.items():
            import_string(signal).connect(partial(_deliver, receiver), weak=False, dispatch_uid=receiver)


def _deliver(receiver: str, **message: Any) -> None:
    """By name, so that a short command does not load all that the receivers use."""
    import_string(receiver)(**message)
