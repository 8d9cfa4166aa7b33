"""An admin page's form, filled in and sent as a browser would, hidden fields and all."""

from html.parser import HTMLParser

from django.urls import reverse

from cybernetics.models import Event


def url_of(row, view="change"):
    return reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_{view}", args=[row.pk])


def list_url(model, view="changelist"):
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_{view}")


def events(type):
    return list(Event.objects.filter(type=type).order_by("pk"))


def errors_of(response):
    assert response.status_code == 200, "the form was accepted"
    return {name: " ".join(messages) for name, messages in response.context["adminform"].form.errors.items()}


class Form(HTMLParser):
    def __init__(self, person, url, response=None):
        super().__init__()
        self.web, self.url, self.values, self._open = person.web, url, {}, None
        response = response or self.web.get(url)
        assert response.status_code == 200
        self.html = response.content.decode()
        self.feed(self.html)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag in ("select", "textarea"):
            self._open = (tag, given["name"])
        elif tag == "option" and self._open and ("selected" in given or self._open[1] not in self.values):
            self.values[self._open[1]] = [given["value"]]
        elif tag == "input" and "name" in given and given["type"] != "submit":
            ticked = given["type"] == "checkbox"
            if not ticked or "checked" in given:
                self.values.setdefault(given["name"], []).append(given.get("value", "on" if ticked else ""))

    def handle_data(self, text):
        if self._open and self._open[0] == "textarea":
            self.values[self._open[1]] = [text.removeprefix("\n").replace("\n", "\r\n")]

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self._open = None

    def row(self, prefix, index, **values):
        self.values |= {f"{prefix}-{index}-{name}": value for name, value in values.items()}
        return self

    def add_row(self, prefix, **values):
        index = int(self.values[f"{prefix}-TOTAL_FORMS"][0])
        template = {name: value for name, value in self.values.items() if f"{prefix}-__prefix__" in name}
        self.values |= {name.replace("__prefix__", str(index)): value for name, value in template.items()}
        self.values[f"{prefix}-TOTAL_FORMS"] = [index + 1]
        return self.row(prefix, index, **values)

    def send(self, to=None, **edits):
        """False unticks a box."""
        values = self.values | edits
        return self.web.post(to or self.url, {name: value for name, value in values.items() if value is not False})

    def save(self, **edits):
        response = self.send(**edits)
        assert response.status_code == 302, response.context["errors"]
        return response
