from pathlib import Path

from django.conf import settings
from django.db import models
from django.utils.translation import gettext_lazy as _

from cybernetics.encryption import Decrypted
from cybernetics.models import Organisation


class McpServer(models.Model):
    """Reached at `url`, or started with `command` and spoken to over stdio."""

    organisation = models.ForeignKey(
        Organisation, models.CASCADE, related_name="mcp_servers", verbose_name=_("organisation")
    )
    name = models.CharField(_("name"), max_length=24)
    url = models.CharField(_("URL"), max_length=1000, blank=True)
    allow_private = models.BooleanField(_("may be a private address"), default=False)
    command = models.CharField(_("command"), max_length=2000, blank=True)
    key_name = models.CharField(_("key's name"), max_length=100, blank=True)
    encrypted_key = models.TextField(blank=True, editable=False)
    key = Decrypted("encrypted_key")
    timeout_seconds = models.PositiveIntegerField(_("seconds for a call"), default=120)
    enabled = models.BooleanField(_("enabled"), default=True)
    problem = models.TextField(_("problem"), blank=True, editable=False)
    refreshed_at = models.DateTimeField(_("tools listed"), null=True, blank=True, editable=False)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["organisation", "name"], name="mcp_server_named_once")]
        verbose_name = _("MCP server")
        verbose_name_plural = _("MCP servers")

    def __str__(self) -> str:
        return self.name

    @property
    def target(self) -> tuple[str, str]:
        return self.url, self.command

    @property
    def needs_operator(self) -> bool:
        """Whether it reaches into the host or its network."""
        return bool(self.command) or self.allow_private

    @property
    def folder(self) -> Path:
        """A stdio server's home and working folder."""
        return settings.HOME / "mcp" / str(self.pk)


class McpTool(models.Model):
    """A tool as its server last listed it, and what an admin decided about it."""

    class Policy(models.TextChoices):
        ALLOW = "allow", _("Allow")
        ASK = "ask", _("Ask")
        DENY = "deny", _("Deny")

    server = models.ForeignKey(McpServer, models.CASCADE, related_name="tools", verbose_name=_("MCP server"))
    name = models.CharField(_("name"), max_length=64)
    remote_name = models.TextField()
    description = models.TextField(_("description"), blank=True)
    schema = models.JSONField(_("schema"))
    claims_read_only = models.BooleanField(_("the server calls it read-only"), default=False)
    policy = models.CharField(_("policy"), max_length=5, choices=Policy, default=Policy.ASK)
    read_only = models.BooleanField(_("read-only"), default=False)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["server", "name"], name="mcp_tool_named_once")]
        verbose_name = _("MCP tool")
        verbose_name_plural = _("MCP tools")

    def __str__(self) -> str:
        return self.name
