from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class GoalsConfig(AppConfig):
    name = "goals"
    verbose_name = _("Goals")

    def ready(self) -> None:
        """Connects the calls that go upward, from the layers below."""
        from cybernetics.access import access_changed
        from cybernetics.actions.config import settings_changed
        from goals.actions.budgets import wake_after_settings_change
        from goals.auto_confirm import end_lapsed
        from goals.routines.actions import stop_after_access_change
        from goals.sweep import wake_round
        from relay.approvals import approval_decided

        approval_decided.connect(wake_round)
        settings_changed.connect(wake_after_settings_change)
        access_changed.connect(stop_after_access_change)
        access_changed.connect(end_lapsed)
