from django import template
from django.conf import settings
from django.urls import reverse

from gate.models import Repository
from goals.actions.deliver import deliverable
from goals.pages.views.repositories import RepositoryForm
from goals.repositories.following import webhook_secret

register = template.Library()
register.simple_tag(deliverable)


@register.simple_tag
def repository_form(repository: Repository | None = None) -> RepositoryForm:
    return RepositoryForm(repository=repository)


@register.simple_tag
def webhook_of(repository: Repository) -> dict[str, str]:
    path = reverse("repository_webhook", args=[repository.pk])
    return {"url": f"{settings.PUBLIC_URL}{path}", "secret": webhook_secret(repository.pk)}


@register.filter
def web_address(url: str) -> str:
    """What a forge gives as a link may be anything."""
    return url if url.startswith(("https://", "http://")) else ""
