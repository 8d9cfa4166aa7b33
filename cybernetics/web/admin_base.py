"""The base of every page in Django admin. The site accepts no other.

class ThingForm(ActionForm):
    api_key = SecretField(label=_("Key"))

@admin.register(Thing)
class ThingAdmin(ActionAdmin):
    form = ThingForm
    fields = ["organisation", "name", "api_key"]
    create = staticmethod(add_thing)
    update = staticmethod(update_thing)
    remove = staticmethod(remove_thing)
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any, cast

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.utils import unquote
from django.db.models import Model, QuerySet, SlugField
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.translation import gettext as _

from cybernetics.access import Actor
from cybernetics.errors import Refusal
from cybernetics.masking import storable
from cybernetics.models import Organisation, Role, User
from cybernetics.web.forms import focus_first_error, placed


def actor_of(request: HttpRequest) -> Actor:
    return Actor.person(cast("User", request.user))


def is_operator(request: HttpRequest) -> bool:
    return request.user.is_active and actor_of(request).is_operator


def administered(request: HttpRequest) -> QuerySet[Organisation]:
    """The organisations that the signed-in person is an admin of. For the operator, all."""
    if is_operator(request):
        return Organisation.objects.all()
    if not request.user.is_active:
        return Organisation.objects.none()
    return Organisation.objects.filter(memberships__user=request.user.pk, memberships__role=Role.ADMIN)


def administers(request: HttpRequest) -> bool:
    """Whether the person may use the admin. It is remembered, since a page asks for each entry of its menu."""
    if "administers" not in vars(request):
        vars(request)["administers"] = is_operator(request) or administered(request).exists()
    return bool(vars(request)["administers"])


@contextmanager
def showing_refusal(request: HttpRequest) -> Iterator[None]:
    """A refusal ends the block, and becomes a message on the next page."""
    try:
        yield
    except Refusal as refusal:
        messages.error(request, str(refusal))


class SecretField(forms.CharField):
    """Write-only: never sent back to the browser, even after an error. Left blank, it is not among the changes."""

    def __init__(self, *, required: bool = False, max_length: int = 10_000, **options: Any) -> None:
        widget = forms.PasswordInput({"autocomplete": "new-password", "class": "vTextField"})
        super().__init__(required=required, max_length=max_length, widget=widget, **options)


class ActionForm(forms.ModelForm):  # type: ignore[type-arg]
    """Knows what this person changed, and shows an action's refusal beside the field that its first word names."""

    refusal: Refusal | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # The page carries the values that it showed, so a colleague's save since then does not look like an edit.
        for name, field in self.fields.items():
            carried = not self.is_bound or self.add_initial_prefix(name) in self.data
            field.show_hidden_initial = carried and not isinstance(field, SecretField)
            if isinstance(field.widget, forms.TextInput) and "\n" in str(self.initial.get(name)):
                field.widget = forms.Textarea({"rows": 3})  # a browser takes the line ends out of a one-line input
            # A bound form is shown only after an error, and without the secret that was typed.
            if isinstance(field, SecretField) and self.data.get(self.add_prefix(name)):
                field.widget.attrs |= {"placeholder": _("Not saved. Enter it again."), "data-again": True}

    @property
    def changes(self) -> dict[str, Any]:
        edits = {name: self.cleaned_data[name] for name in self.changed_data if name in self.cleaned_data}
        return {name: value.replace("\r\n", "\n") if isinstance(value, str) else value for name, value in edits.items()}

    def clean(self) -> dict[str, Any]:
        if self.refusal:
            self.add_error(*placed(self.refusal, self.fields))
        return self.cleaned_data

    def full_clean(self) -> None:
        super().full_clean()
        focus_first_error(self)


class ValidForm(Exception):
    """Carries a form and its inline rows out of Django's view, before it saves them."""


class ActionAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """Shows an admin the rows of their own organisations, and answers 404 for any other.

    It saves nothing itself. Define any of these three; what is not defined is not offered.

    - `create(*, actor, **values)` gets every cleaned value, `organisation` among them, and returns the new row.
    - `update(row, *, actor, **changes)` gets a freshly read row, and only the fields that this person edited.
    - `remove(row, *, actor)`.

    A `Refusal` comes back as an error on the form, which keeps what was typed. Begin its message with the field's
    name, as in `baseUrl: …`, to place it. `organisation` is fixed once a row exists. No transaction is open, so an
    action may look up a name before it locks; an `update` that calls several actions needs `transaction.atomic`.

    For a filter on a relation use `admin.RelatedOnlyFieldListFilter`; the plain one lists every row of the server.
    """

    form = ActionForm
    organisation_path = "organisation"
    """The lookup from a row to its organisation, such as `board__organisation`."""
    filters_by_organisation = True
    readonly_once_saved: Sequence[str] = ()
    operator_fields: Sequence[str] = ()
    """Read-only for everyone but the operator."""
    history_filter: dict[str, str] = {}
    """Narrows the organisation's history to one row's: each parameter, with the attribute that gives its value."""
    view_on_site = False

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        rows = super().get_queryset(request)
        return rows if is_operator(request) else rows.filter(**{f"{self.organisation_path}__in": administered(request)})

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> Any:
        if found := super().get_object(request, storable(object_id), from_field):
            return found
        raise Http404

    def get_list_filter(self, request: HttpRequest) -> list[Any]:
        first = [(self.organisation_path, admin.RelatedOnlyFieldListFilter)] if self.filters_by_organisation else []
        return [*first, *self.list_filter]

    def lookup_allowed(self, lookup: str, value: str, request: Any = None) -> bool:
        """Refuses filters on credentials, with which one could be guessed letter by letter."""
        return not lookup.startswith(("encrypted_", "password")) and super().lookup_allowed(lookup, value, request)

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> forms.Field | None:
        if db_field.related_model is Organisation:
            mine = administered(request)
            return forms.ModelChoiceField(mine, label=_("Organisation"), empty_label=None if len(mine) == 1 else "")
        if isinstance(db_field, SlugField):
            kwargs["error_messages"] = {"invalid": _("Use only a to z, digits, - and _, with no spaces.")}
        return super().formfield_for_dbfield(db_field, request, **kwargs)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return administers(request)

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        """Redirects to the audit log, which is the only history."""
        return redirect(self.history_url(self.get_object(request, unquote(object_id))))

    def history_url(self, row: Any) -> str:
        organisation = reduce(getattr, self.organisation_path.split("__"), row)
        query = {name: getattr(row, attribute) for name, attribute in self.history_filter.items()}
        return reverse("audit", args=[organisation.slug], query=query)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return hasattr(self, "create") and self.has_view_permission(request)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return hasattr(self, "update") and self.has_view_permission(request)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return hasattr(self, "remove") and self.has_view_permission(request)

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        fixed = [*self.readonly_fields, *(self.readonly_once_saved if obj else [])]
        fixed += [] if is_operator(request) else self.operator_fields
        return [*fixed, "organisation"] if hasattr(obj, "organisation") else fixed

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form: Any = super().get_form(request, obj, change, **kwargs)
        form.refusal = vars(request).get("refusal")  # The class is made anew for each request.
        return form

    def changeform_view(
        self, request: HttpRequest, object_id: str | None = None, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        """Django validates the form in a transaction. The action runs after that, since it may wait on the network."""
        try:
            return super().changeform_view(request, object_id, form_url, extra_context)
        except ValidForm as valid:
            form, formsets, change = valid.args
        try:
            self.carry_out(request, form, formsets, change=change)
        except Refusal as refusal:
            vars(request)["refusal"] = refusal
            return super().changeform_view(request, object_id, form_url, extra_context)
        # A page with a “Save and test” button defines `test_saved(request, row)`, which gives the reply.
        if "_test" in request.POST and hasattr(self, "test_saved"):
            return cast("HttpResponse", self.test_saved(request, self.get_object(request, str(form.instance.pk))))
        respond = self.response_change if change else self.response_add
        return respond(request, form.instance)

    def save_model(self, request: HttpRequest, obj: Model, form: Any, change: bool) -> None:
        """Saves nothing. Django calls `save_related` next, which has the inline rows too."""

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        raise ValidForm(form, formsets, change)

    def carry_out(self, request: HttpRequest, form: Any, formsets: Any, *, change: bool) -> None:
        """Hands a valid form to `create` or `update`."""
        actions: Any = self
        if not change:
            form.instance.pk = actions.create(**form.cleaned_data, actor=actor_of(request)).pk
        elif changes := form.changes | {rows.prefix: rows for rows in formsets if rows.has_changed()}:
            actions.update(self.get_object(request, str(form.instance.pk)), **changes, actor=actor_of(request))

    def delete_model(self, request: HttpRequest, obj: Model) -> None:
        cast("Any", self).remove(obj, actor=actor_of(request))

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        with showing_refusal(request):
            return super().delete_view(request, object_id, extra_context)
        return redirect(request.path)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> tuple[list[str], dict[str, int], set[str], Any]:
        """Lists only the rows themselves, since the action decides what goes with them."""
        return [str(row) for row in objs], {str(self.opts.verbose_name_plural): len(objs)}, set(), []

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        """Logs nothing, since the action writes the audit event."""


class ReadOnlyAdmin(ActionAdmin):
    """For browsing. It defines no action, so nobody can add, change or delete, not even the operator."""
