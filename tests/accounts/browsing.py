import html
import re
from urllib.parse import urlsplit

from django.contrib.messages import get_messages
from django.test import Client
from django.urls import reverse

from cybernetics.models import User

PASSWORD = "plum orchard ladder"


def url(name, *arguments):
    return reverse(name, args=arguments)


def said(response):
    return " ".join(str(message) for message in get_messages(response.wsgi_request))


def signed_in_as(client):
    return User.objects.filter(pk=client.session.get("_auth_user_id")).values_list("username", flat=True).first()


def shown_once(response):
    return html.unescape(re.search(r'id="shown-once">(.*?)<', response.text)[1])


def invitation_path(team, role="member", by=None):
    page = (by or team.admin).web.post(url("organisation", team.organisation.slug), {"role": role, "days": 7})
    return urlsplit(shown_once(page)).path


def give_password(person):
    person.user.set_password(PASSWORD)
    person.user.save()
    person.web.force_login(person.user)


def try_password(name, password=PASSWORD, **meta):
    client = Client(**meta)
    return client, client.post(url("account_login"), {"login": name, "password": password})


def last_event(team, type):
    return team.organisation.events.filter(type=type).latest("id")
