"""The pages of Django admin for organisations, users, model providers and prices."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext

from cybernetics import llm
from cybernetics.access import Actor
from cybernetics.actions.accounts import set_user_active
from cybernetics.actions.organisations import create_organisation, rename_organisation, set_roots
from cybernetics.actions.providers import (
    RATES,
    add_price,
    add_provider,
    remove_price,
    remove_provider,
    update_price,
    update_provider,
    uses_of,
)
from cybernetics.config import settings_of
from cybernetics.errors import naming
from cybernetics.jobs.connections import release_connection
from cybernetics.models import ModelPrice, Organisation, Provider, User
from cybernetics.providers import Catalogue
from cybernetics.web.admin_base import ActionAdmin, ActionForm, SecretField, is_operator
from cybernetics.web.forms import LinesField

MODELS_SHOWN = 5
ABOUT_PRICES = _(
    "A price here wins over the bundled list. A money budget needs one for every model that the list "
    "lacks; enter 0 for a model that costs nothing."
)


class OperatorForm(ActionForm):
    roots = LinesField(
        label=_("Roots"),
        help_text=_(
            "Folders on the server that the organisation may use, one absolute path a line. Its admins can attach "
            "them as workspaces, and its members can let an agent read or write there."
        ),
    )


@admin.register(Organisation)
class OrganisationAdmin(ActionAdmin):
    organisation_path = "pk"
    list_display = ["name", "slug", "granted_roots", "links"]
    search_fields = ["name", "slug"]
    filters_by_organisation = False
    readonly_once_saved = ["slug", "granted_roots", "links"]

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        return ["name", "slug", "roots" if is_operator(request) else "granted_roots", *(["links"] if obj else [])]

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        return super().get_form(request, obj, change, form=OperatorForm if is_operator(request) else ActionForm)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return is_operator(request)

    def history_url(self, row: Organisation) -> str:
        return reverse("audit", args=[row.slug])

    @admin.display(description=_("roots"))
    def granted_roots(self, organisation: Organisation) -> str:
        paths = format_html_join("", "<div>{}</div>", ([path] for path in organisation.root_paths()))
        return paths or str(_("None. The operator grants roots."))

    @admin.display(description=_("see also"))
    def links(self, organisation: Organisation) -> str:
        return format_html(
            '<a href="{}">{}</a> · <a href="{}">{}</a>',
            reverse("admin:cybernetics_config_change", args=[organisation.pk]),
            _("Settings"),
            reverse("organisation", args=[organisation.slug]),
            _("Members"),
        )

    @transaction.atomic
    def create(self, slug: str, name: str, roots: list[str], *, actor: Actor) -> Organisation:
        with naming("slug"):
            organisation = create_organisation(slug, name=name, actor=actor)
        self.update(organisation, roots=roots, actor=actor)
        return organisation

    @transaction.atomic
    def update(self, organisation: Organisation, *, actor: Actor, **changes: Any) -> None:
        if "name" in changes:
            rename_organisation(organisation, changes["name"], actor=actor)
        if "roots" in changes:
            with naming("roots"):
                set_roots(organisation, changes["roots"], actor=actor)


class UserForm(ActionForm):
    is_active = forms.BooleanField(
        label=_("Turned on"),
        required=False,
        help_text=_("A user who is turned off cannot sign in, and their tokens stop working. Their history stays."),
    )


@admin.register(User)
class UserAdmin(ActionAdmin):
    """The operator's alone, since a user may belong to several organisations."""

    form = UserForm
    fields = ["username", "email", "organisations", "operator", "last_login", "is_active"]
    readonly_fields = ["username", "email", "organisations", "operator", "last_login"]
    list_display = ["username", "organisations", "operator", "is_active", "last_login"]
    search_fields = ["username", "email"]
    ordering = ["username"]
    list_filter = ["is_active"]
    filters_by_organisation = False

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        users = User.objects.all() if is_operator(request) else User.objects.none()
        return users.prefetch_related("memberships__organisation")

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_operator(request)

    def history_url(self, row: User) -> str:
        membership = row.memberships.first()
        return reverse("audit", args=[membership.organisation.slug if membership else Organisation.LOCAL_SLUG])

    @admin.display(description=_("organisations"))
    def organisations(self, user: User) -> str:
        return ", ".join(f"{each.organisation} ({each.get_role_display()})" for each in user.memberships.all())

    @admin.display(description=_("operator"), boolean=True, ordering="is_superuser")
    def operator(self, user: User) -> bool:
        return user.is_superuser

    def update(self, user: User, is_active: bool, *, actor: Actor) -> None:
        set_user_active(user, is_active, actor=actor)


def listed_models(endpoint: llm.Endpoint) -> list[str]:
    release_connection()
    return llm.list_models(endpoint)


class ProviderForm(ActionForm):
    api_key = SecretField(
        label=_("Key"),
        help_text=_(
            "Stored encrypted, and never shown again. Blank keeps the stored key, unless the URL changes. For Bedrock "
            "it may be ACCESS_KEY_ID:SECRET. For Vertex AI it is the JSON of a service account's key."
        ),
    )
    forget_key = forms.BooleanField(label=_("Remove the stored key"), required=False)

    class Meta:
        help_texts = {
            "name": _("Models are named NAME/model. It hides a provider of the server that has the same name."),
            "base_url": _("Blank: the maker's own. Azure, Bedrock, Vertex AI and a compatible server need one."),
            "allow_private": _(
                "Lets the URL lead to this server or its network. Only the operator can grant it, and it ends when "
                "an admin changes the URL."
            ),
            "context_tokens": _("In tokens, for all its models. Blank: from the bundled list, else 64,000."),
        }

    @property
    def changes(self) -> dict[str, Any]:
        changes = super().changes
        if changes.pop("forget_key", False):
            changes.setdefault("api_key", "")
        shown = llm.Endpoint(llm.Kind(self.cleaned_data["kind"]), self.cleaned_data["base_url"])
        return changes and changes | {"meant_for": shown.url}


@admin.register(Provider)
class ProviderAdmin(ActionAdmin):
    form = ProviderForm
    list_display = ["name", "kind", "url", "key", "allow_private", "organisation"]
    actions = ["test_connection"]
    readonly_once_saved = ["name", "key"]
    operator_fields = ["allow_private"]
    update = staticmethod(update_provider)
    remove = staticmethod(remove_provider)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        stored = ["key", *(["forget_key"] if obj.encrypted_key else [])] if obj else []
        private = ["allow_private"] if obj or is_operator(request) else []
        return ["organisation", "name", "kind", "base_url", *private, "api_key", *stored, "context_tokens"]

    @admin.display(description=_("URL"))
    def url(self, provider: Provider) -> str:
        return provider.endpoint.url

    @admin.display(description=_("stored key"))
    def key(self, provider: Provider) -> str:
        if not provider.encrypted_key:
            return str(_("None"))
        return str(_("Set") if provider.api_key else _("Unreadable since the server's secret changed. Enter it again."))

    @admin.action(description=_("Test connection"), permissions=["change"])
    def test_connection(self, request: HttpRequest, providers: Iterable[Provider]) -> None:
        for provider in list(providers):
            try:
                names = listed_models(provider.endpoint)
            except llm.ModelError as error:
                self.message_user(request, f"“{provider}”: {error.in_my_language()}", messages.ERROR)
            else:
                self.message_user(request, f"“{provider}”: {_connected(names)}", messages.SUCCESS)

    def test_saved(self, request: HttpRequest, provider: Provider) -> HttpResponse:
        self.message_user(request, _("Saved."), messages.SUCCESS)
        self.test_connection(request, [provider])
        return redirect("admin:cybernetics_provider_change", provider.pk)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> tuple[list[str], dict[str, int], set[str], Any]:
        shown, counts, lacking, _protected = super().get_deleted_objects(objs, request)
        return shown, counts, lacking, [use for provider in objs for use in uses_of(provider)]

    def create(self, forget_key: bool, **values: Any) -> Provider:
        return add_provider(**values)


def _connected(names: list[str]) -> str:
    if not names:
        return str(_("Connected."))
    counted = ngettext("Connected. It lists %(count)s model.", "Connected. It lists %(count)s models.", len(names))
    return f"{counted % {'count': len(names)}} {', '.join(names[:MODELS_SHOWN])}{'…' if names[MODELS_SHOWN:] else ''}"


class PriceForm(ActionForm):
    class Meta:
        help_texts = {
            "model": _("As provider/model, exactly as the settings name it."),
            "cache_read": _("For input that the provider reads from its cache. Blank: the input price."),
            "cache_write": _("For input that the provider writes to its cache. Blank: the input price."),
        }


@admin.register(ModelPrice)
class PriceAdmin(ActionAdmin):
    form = PriceForm
    fieldsets = [
        (None, {"fields": ["organisation", "model"]}),
        (_("US dollars per million tokens"), {"fields": RATES, "description": ABOUT_PRICES}),
    ]
    list_display = ["model", *RATES, "organisation"]
    search_fields = ["model"]
    readonly_once_saved = ["model"]
    create = staticmethod(add_price)
    update = staticmethod(update_price)
    remove = staticmethod(remove_price)

    def response_add(self, request: HttpRequest, obj: ModelPrice, post_url_continue: Any = None) -> HttpResponse:
        """Warns of a model that its provider does not list. If the provider gives no list, the bundled one decides."""
        provider, _slash, model = obj.model.partition("/")
        endpoint = Catalogue(obj.organisation_id, settings_of(obj.organisation_id)).endpoints[provider]
        try:
            names = listed_models(endpoint)
        except llm.ModelError:
            names = []
        is_listed = model in names or f"{model}:latest" in names
        if not (is_listed if names else llm.known_price(endpoint.kind, model, endpoint.url)):
            warning = _("Its provider is not known to have “%(model)s”. If that is mistyped, delete this price.")
            self.message_user(request, warning % {"model": model}, messages.WARNING)
        return super().response_add(request, obj, post_url_continue)
