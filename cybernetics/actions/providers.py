"""An organisation's own model providers, and its prices."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeVar

from django.core.exceptions import ValidationError
from django.db.models import Model
from django.utils.translation import gettext as _
from pydantic.alias_generators import to_camel

from cybernetics import network
from cybernetics.access import Actor, Right, authorise
from cybernetics.audit import changing, record
from cybernetics.config import settings_of
from cybernetics.errors import Conflict, Forbidden, Invalid, NotFound
from cybernetics.llm import SERVICES, Endpoint, Kind
from cybernetics.models import ModelPrice, Organisation, Provider
from cybernetics.providers import Catalogue

Row = TypeVar("Row", bound=Model)

SMALLEST_CONTEXT_TOKENS = 1_000
RATES = ("input", "output", "cache_read", "cache_write")
EXAMPLE_URLS = {
    Kind.AZURE: "https://RESOURCE.openai.azure.com",
    Kind.BEDROCK: "https://bedrock-runtime.REGION.amazonaws.com",
    Kind.VERTEX: "https://aiplatform.googleapis.com/v1/projects/PROJECT/locations/global",
}


def add_provider(
    organisation: Organisation,
    name: str,
    *,
    actor: Actor,
    test: Callable[[Endpoint], None] | None = None,
    **values: Any,
) -> Provider:
    """`values` are `kind`, and any of `base_url`, `api_key`, `allow_private` and `context_tokens`.

    `test` is given the endpoint once its address is known to be allowed, and may refuse it before anything is saved.
    """
    authorise(actor, organisation.pk, Right.MANAGE)
    provider = Provider(organisation=organisation, name=name)
    _apply(provider, values, actor)
    _require_allowed_address(provider, actor)
    if test:
        test(provider.endpoint)
    with changing(organisation, actor=actor, right=Right.MANAGE):
        if organisation.providers.filter(name=name).exists():
            raise Conflict("name: " + _("There is a provider of that name already."))
        provider.save()
        record(organisation, "provider.added", {"after": _described(provider)}, actor=actor)
    return provider


def update_provider(provider: Provider, *, actor: Actor, meant_for: str = "", **changes: Any) -> None:
    """`changes` are as for `add_provider`. An empty `api_key` removes the key.

    `meant_for` is the URL that the person had before them: a key or a grant must not go to one that they never saw.
    """
    authorise(actor, provider.organisation_id, Right.MANAGE)
    # A trial on a copy, because looking up a name may be slow and must not hold the lock.
    trial = _current(provider)
    if _apply(trial, changes, actor):
        _require_allowed_address(trial, actor)
    with changing(provider.organisation, actor=actor, right=Right.MANAGE):
        provider = _current(provider)
        before, old_key = _described(provider), provider.api_key
        _apply(provider, changes, actor)
        if meant_for not in ("", provider.endpoint.url) and (changes.get("api_key") or changes.get("allow_private")):
            raise Conflict("baseUrl: " + _("Someone has changed it meanwhile. Load the page again."))
        change = {"before": before, "after": _described(provider), "keyChanged": provider.api_key != old_key}
        if change["after"] != before or change["keyChanged"]:
            provider.save()
            record(provider.organisation, "provider.changed", change, actor=actor)


def uses_of(provider: Provider) -> list[str]:
    """Returns the settings that name the provider, in words."""
    settings = settings_of(provider.organisation_id)
    models = {
        _("Session model"): settings.session_model,
        _("Task agent"): settings.task_agent_model,
        _("Verifier"): settings.verify_agent_model,
        _("Examiner"): settings.exam_agent_model,
        _("Triage"): settings.triage_agent_model,
    }
    for name, role in settings.roles.items():
        model = f"{role.provider}/{role.model}" if role.provider else role.model
        models[_("The role “%(name)s”") % {"name": name}] = model
    return [f"{user}: {model}" for user, model in models.items() if model.startswith(f"{provider.name}/")]


def remove_provider(provider: Provider, *, actor: Actor) -> None:
    """Refuses while a setting names it, since `name/model` would then be read as a model of another provider."""
    with changing(provider.organisation, actor=actor, right=Right.MANAGE):
        provider = _current(provider)
        if uses := uses_of(provider):
            raise Conflict(_("It is in use. Choose other models first. %(uses)s") % {"uses": "; ".join(uses)})
        record(provider.organisation, "provider.removed", {"before": _described(provider)}, actor=actor)
        provider.delete()


def add_price(organisation: Organisation, model: str, *, actor: Actor, **rates: Decimal | None) -> ModelPrice:
    with changing(organisation, actor=actor, right=Right.MANAGE):
        if not re.fullmatch(r"[\w-]+/[^\x00-\x1f]+", model):
            raise Invalid("model: " + _("Write it as provider/model."))
        providers = sorted(Catalogue(organisation.pk, settings_of(organisation.pk)).endpoints)
        if (name := model.partition("/")[0]) not in providers:
            cause = _("There is no provider “%(name)s”. Add it first, or name one of these: %(providers)s.")
            raise Invalid("model: " + cause % {"name": name, "providers": ", ".join(providers) or _("none")})
        if organisation.prices.filter(model=model).exists():
            raise Conflict("model: " + _("It has a price already."))
        price = ModelPrice(organisation=organisation, model=model)
        _save_rates(price, rates)
        record(organisation, "price.added", {"after": _priced(price)}, actor=actor)
    return price


def update_price(price: ModelPrice, *, actor: Actor, **rates: Decimal | None) -> None:
    with changing(price.organisation, actor=actor, right=Right.MANAGE):
        price = _current(price)
        before = _priced(price)
        _save_rates(price, rates)
        if (after := _priced(price)) != before:
            record(price.organisation, "price.changed", {"before": before, "after": after}, actor=actor)


def remove_price(price: ModelPrice, *, actor: Actor) -> None:
    with changing(price.organisation, actor=actor, right=Right.MANAGE):
        price = _current(price)
        record(price.organisation, "price.removed", {"before": _priced(price)}, actor=actor)
        price.delete()


def _apply(provider: Provider, changes: dict[str, Any], actor: Actor) -> bool:
    """Changes it in memory, and tells whether its URL is now another."""
    if changes.get("allow_private") and not actor.is_operator:
        raise Forbidden("allowPrivate: " + _("Only the server's operator can do this."))
    old_url = provider.endpoint.url if provider.pk else ""
    for name in changes.keys() & {"kind", "base_url", "allow_private", "context_tokens"}:
        setattr(provider, name, changes[name])
    _validate(provider)
    moved = provider.endpoint.url != old_url
    if "api_key" in changes:
        if not (changes["api_key"].isascii() and changes["api_key"].isprintable()):
            raise Invalid("apiKey: " + _("It holds characters that no key has."))
        provider.api_key = changes["api_key"]
    elif moved and provider.encrypted_key:
        raise Invalid("apiKey: " + _("The stored key is not sent to a new URL. Enter it again, or remove it."))
    if provider.endpoint.is_cloud and not provider.encrypted_key:
        raise Invalid("apiKey: " + _("This kind needs one, since the server's own cloud credentials are not lent."))
    if moved and not actor.is_operator:
        provider.allow_private = False
    return moved


def _validate(provider: Provider) -> None:
    _clean_fields(provider)
    endpoint = provider.endpoint
    if endpoint.kind == Kind.OPENAI_COMPATIBLE and not endpoint.url:
        raise Invalid("baseUrl: " + _("A compatible server needs one, such as https://models.example.com/v1."))
    if not endpoint.url or (endpoint.kind == Kind.VERTEX and not re.search("/projects/.+/locations/.", endpoint.url)):
        raise Invalid("baseUrl: " + _("Give one such as %(example)s.") % {"example": EXAMPLE_URLS[endpoint.kind]})
    # The URL is shown and audited, so it must not be a place to keep a credential.
    shown = re.sub(r"\?api-version=[\w.-]+$", "", provider.base_url.strip())
    if not network.is_http_url(endpoint.url) or {*"@?# "} & {*shown}:
        raise Invalid("baseUrl: " + _("Give an http:// or https:// URL, with no password and no query in it."))
    if provider.context_tokens is not None and provider.context_tokens < SMALLEST_CONTEXT_TOKENS:
        raise Invalid("contextTokens: " + _("The least is %(least)s.") % {"least": SMALLEST_CONTEXT_TOKENS})


def _require_allowed_address(provider: Provider, actor: Actor) -> None:
    """Refuses a private address early. The HTTP client tests the address again at every connection."""
    at_its_maker = provider.kind != Kind.OLLAMA and provider.endpoint.url == SERVICES[Kind(provider.kind)].url
    if provider.allow_private or at_its_maker:
        return
    try:
        network.require_public(provider.endpoint.url)
    except network.PrivateAddress as error:
        advice = _("Only the operator can let a provider use a private address.")
        if actor.is_operator:
            advice = _("If you mean it, tick the box below.")
        raise Invalid(f"baseUrl: {error} {advice}") from None


def _save_rates(price: ModelPrice, rates: dict[str, Decimal | None]) -> None:
    vars(price).update(rates)
    _clean_fields(price)
    for name in RATES:
        if (getattr(price, name) or 0) < 0:
            raise Invalid(f"{to_camel(name)}: " + _("A price cannot be negative."))
    price.save()


def _clean_fields(row: Model) -> None:
    try:
        row.clean_fields()
    except ValidationError as error:
        faults = (f"{to_camel(name)}: {' '.join(messages)}" for name, messages in error.message_dict.items())
        raise Invalid("; ".join(faults)) from None


def _current(row: Row) -> Row:
    if current := type(row)._default_manager.filter(pk=row.pk).first():
        return current
    raise NotFound(_("Someone has removed it meanwhile."))


def _described(provider: Provider) -> dict[str, Any]:
    return {
        "name": provider.name,
        "kind": provider.kind,
        "baseUrl": provider.base_url,
        "hasKey": bool(provider.encrypted_key),
        "allowPrivate": provider.allow_private,
        "contextTokens": provider.context_tokens,
    }


def _priced(price: ModelPrice) -> dict[str, Any]:
    rates = {to_camel(name): getattr(price, name) for name in RATES}  # the database pads them with zeros
    plain = {name: f"{Decimal(rate).normalize():f}" for name, rate in rates.items() if rate is not None}
    return {"model": price.model} | rates | plain
