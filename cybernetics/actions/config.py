from typing import Any

from django.db import transaction
from django.dispatch import Signal
from django.utils.translation import gettext as _
from pydantic import ValidationError

from cybernetics.access import Actor, Right
from cybernetics.audit import changing, record
from cybernetics.config import Settings, stored_values
from cybernetics.errors import Invalid, describe
from cybernetics.models import Config, ModelRole, Organisation, OutsideAgent

settings_changed = Signal()
"""Sent after the commit, with `organisation`, `actor` and the changed `keys`."""


def update_settings(organisation: Organisation, changes: dict[str, Any], *, actor: Actor) -> Settings:
    """Changes the settings, by their camelCase keys. None restores a key's default."""
    with changing(organisation, actor=actor, right=Right.MANAGE):
        stored = stored_values(organisation.pk)
        known = {field.alias for field in Settings.model_fields.values()}
        if unknown := sorted(changes.keys() - known):
            raise Invalid(f"{', '.join(map(ascii, unknown))}: there is no such setting")
        wanted = {key: value for key, value in (stored | changes).items() if value is not None}
        try:
            settings = Settings.model_validate(wanted)
        except ValidationError as error:
            raise Invalid(describe(error.errors())) from None
        if changes.get("sessionModel") and "/" not in settings.session_model:
            raise Invalid("sessionModel: " + _("Name its provider too, as in provider/model."))
        if changes.get("taskAgent"):
            OutsideAgent.named(settings.task_agent, "taskAgent")
        Config.objects.filter(pk=organisation.pk).update(
            values=settings.model_dump(exclude_unset=True, exclude={"roles"})
        )
        before, after = Settings.model_validate(stored).model_dump(), settings.model_dump()
        keys = [key for key in after if after[key] != before[key]]
        if "roles" in keys:
            _replace_roles(organisation, settings)
        if keys:
            change = {"before": {key: before[key] for key in keys}, "after": {key: after[key] for key in keys}}
            record(organisation, "config.changed", change, actor=actor)
            transaction.on_commit(
                lambda: settings_changed.send(Settings, organisation=organisation, actor=actor, keys=keys)
            )
    return settings


def _replace_roles(organisation: Organisation, settings: Settings) -> None:
    """Stores the roles. Each keeps its row, which a settings page that is open elsewhere refers to."""
    ModelRole.objects.filter(config_id=organisation.pk).exclude(name__in=settings.roles).delete()
    for name, role in settings.roles.items():
        ModelRole.objects.update_or_create(config_id=organisation.pk, name=name, defaults=role.model_dump())
