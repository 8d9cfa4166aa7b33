from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from cybernetics.encryption import Decrypted, decrypt
from cybernetics.models import Board, Leased, Organisation
from gate.mcp.models import McpServer, McpTool

__all__ = ["Environment", "McpServer", "McpTool", "Repository", "Variable"]


class Environment(models.Model):
    """What an admin adds to a board's sandbox. The task agent, the checks and the verifier share it."""

    board = models.OneToOneField(Board, models.CASCADE, primary_key=True, related_name="environment")
    read_paths = models.JSONField(_("read-only paths"), default=list, blank=True)
    setup_command = models.TextField(_("set-up command"), blank=True)
    setup_network = models.BooleanField(_("the set-up command reaches every public host"), default=False)
    hosts = models.JSONField(_("hosts"), default=list, blank=True)
    network = models.BooleanField(_("standing network access"), default=False)

    class Meta:
        verbose_name = _("environment")
        verbose_name_plural = _("environments")

    def __str__(self) -> str:
        return str(self.board)


class Variable(models.Model):
    """An environment variable of a board's commands. A secret one is kept encrypted, and masked in all output."""

    board = models.ForeignKey(Board, models.CASCADE, related_name="variables")
    organisation = models.ForeignKey(Organisation, models.CASCADE, related_name="+", editable=False)
    name = models.CharField(_("name"), max_length=128)
    plain_value = models.TextField(_("value"), blank=True)
    encrypted_key = models.TextField(blank=True, editable=False)

    holds_declared_secrets = True

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["board", "name"], name="variable_named_once")]
        verbose_name = _("variable")
        verbose_name_plural = _("variables")

    def __str__(self) -> str:
        return self.name

    @property
    def value(self) -> str:
        return decrypt(self.encrypted_key) if self.encrypted_key else self.plain_value


class Repository(Leased):
    """The branch that a board follows. Whoever holds the lease is looking at it: fetching, delivering and polling."""

    class DeliverOn(models.TextChoices):
        CONFIRM = "confirm", _("When a person confirms the goal here")
        MET = "met", _("As soon as the goal is met; merging confirms it")

    board = models.OneToOneField(Board, models.CASCADE, primary_key=True, related_name="repository")
    organisation = models.ForeignKey(Organisation, models.CASCADE, related_name="+", editable=False)
    url = models.TextField()
    branch = models.CharField(max_length=200)
    forge = models.CharField(max_length=10, blank=True, help_text="Empty for plain git, which is only pushed to.")
    api_url = models.TextField(blank=True)
    encrypted_key = models.TextField(blank=True, editable=False)
    token = Decrypted("encrypted_key")
    deliver_on = models.CharField(max_length=10, choices=DeliverOn, default=DeliverOn.CONFIRM)
    label = models.CharField(max_length=64, default="cybernetics")
    prove_pull_requests = models.BooleanField(default=False)
    author = models.TextField(blank=True, help_text="Of commits, as `Name <address>`. Empty means the token's account.")
    sign_off = models.BooleanField(default=False)

    account = models.CharField(max_length=150, blank=True, help_text="Whose token it is, on the forge.")
    account_author = models.TextField(blank=True, help_text="That account, as the author of a commit.")
    head = models.CharField(max_length=64, blank=True, help_text="The commit that the workspace shows.")
    problem = models.TextField(blank=True, help_text="Why the last poll failed.")
    failures = models.PositiveIntegerField(default=0, help_text="Polls in a row that failed.")
    poll_at = models.DateTimeField(default=timezone.now, db_index=True)
    asked_at = models.DateTimeField(null=True, blank=True, help_text="When a person or a webhook last asked to look.")

    holds_declared_secrets = True

    class Meta:
        verbose_name = _("repository")
        verbose_name_plural = _("repositories")

    def __str__(self) -> str:
        return self.url
