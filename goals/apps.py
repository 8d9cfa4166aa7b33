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
            import_string(signal).connect(import_string(receiver))
