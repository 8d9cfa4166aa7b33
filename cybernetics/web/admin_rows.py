"""Inline rows that are known by their `name`, and that an `ActionAdmin` hands to its `update`."""

from collections.abc import Iterator
from typing import Any, cast

from django import forms
from django.contrib import admin
from django.http import HttpRequest

from cybernetics.web.admin_base import ActionForm


class NamedRows(forms.BaseInlineFormSet):  # type: ignore[type-arg]
    def add_fields(self, form: Any, index: int | None) -> None:
        super().add_fields(form, index)
        # A row that a colleague has removed since must not make this person's page invalid.
        form.fields["id"] = forms.IntegerField(required=False, widget=forms.HiddenInput, initial=form.instance.pk)

    def removed(self) -> list[str]:
        return [self._shown_name(form) for form in self.deleted_forms if self._shown_name(form)]

    def edited(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yields each edited row's name as the page showed it, which is empty for a new row, and its changes."""
        for form in cast("list[ActionForm]", self.forms):
            changes = {name: value for name, value in form.changes.items() if name not in ("id", self.fk.name)}
            if changes and form not in self.deleted_forms:
                yield self._shown_name(form), changes

    @staticmethod
    def _shown_name(form: Any) -> str:
        return str(form.data.get(form.add_initial_prefix("name"), form.initial.get("name", "")))


class RowsInline(admin.TabularInline):  # type: ignore[type-arg]
    """Whoever may change the parent may change its rows."""

    form = ActionForm
    formset = NamedRows
    extra = 0

    def _allowed(self, request: HttpRequest, obj: Any = None) -> bool:
        return True

    has_view_permission = has_add_permission = has_change_permission = has_delete_permission = _allowed
