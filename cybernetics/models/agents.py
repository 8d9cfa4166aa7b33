from typing import Self

from django.db import models
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from cybernetics import limits
from cybernetics.errors import Invalid


class OutsideAgent(models.Model):
    """A program that speaks the Agent Client Protocol, and can do the task step. Every organisation may choose it."""

    name = models.CharField(_("name"), max_length=limits.NAME, unique=True)
    command = models.TextField(_("command"))
    paths = models.JSONField(_("read-only paths"), default=list, blank=True)
    variables = models.JSONField(_("variables"), default=dict, blank=True)

    class Meta:
        ordering = ["name"]
        verbose_name = _("outside agent")
        verbose_name_plural = _("outside agents")

    def __str__(self) -> str:
        return self.name

    @classmethod
    def names(cls) -> list[str]:
        return list(cls.objects.values_list("name", flat=True))

    @classmethod
    def named(cls, name: str, field: str = "agent") -> Self:
        agents = {agent.name: agent for agent in cls.objects.all()}
        if name in agents:
            return agents[name]
        refusal = gettext(
            "%(field)s: there is no outside agent %(name)r. Those that exist: %(names)s. An empty name is the built-in "
            "agent, and the operator registers others with `cybernetics addagent`."
        )
        names = ", ".join(agents) or gettext("none")
        raise Invalid(refusal % {"field": field, "name": name[: limits.NAME], "names": names})
