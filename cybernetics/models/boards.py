import secrets
from pathlib import Path

from django.conf import settings
from django.db import models
from django.utils.translation import gettext_lazy as _

from cybernetics.models.people import Membership, Organisation


def new_board_id() -> str:
    return f"brd-{secrets.token_hex(6)}"


class Board(models.Model):
    """One shared conversation, its goals and one workspace."""

    class AutoConfirm(models.TextChoices):
        EXAMINED = "examined"
        TESTED = "tested"
        HELD_OUT = "held-out"

    id = models.CharField(primary_key=True, max_length=32, default=new_board_id, editable=False)
    organisation = models.ForeignKey(
        Organisation, models.PROTECT, related_name="boards", verbose_name=_("organisation")
    )
    title = models.CharField(_("title"), max_length=200)
    # Empty for a managed workspace, so that the data directory can be moved.
    attached_folder = models.TextField(_("attached folder"), blank=True)
    control_override = models.BooleanField(_("control mode"), null=True, blank=True)
    standing_checks = models.JSONField(_("standing checks"), default=list, blank=True)
    isolate_goals = models.BooleanField(_("isolate goals"), default=False)
    private = models.BooleanField(_("private"), default=False, db_default=False)
    # By membership, so that whoever leaves the organisation is off its boards for good.
    members = models.ManyToManyField(Membership, blank=True, related_name="listed_on")
    auto_confirm = models.CharField(max_length=10, choices=AutoConfirm, blank=True, default="", db_default="")
    auto_confirm_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, blank=True, related_name="+"
    )
    auto_confirm_since = models.DateTimeField(null=True, blank=True, db_index=True)
    is_demo = models.BooleanField(_("demo"), default=False)
    created_at = models.DateTimeField(_("created"), auto_now_add=True)
    archived_at = models.DateTimeField(_("archived"), null=True, blank=True)

    class Meta:
        ordering = ["-created_at", "id"]
        verbose_name = _("board")
        verbose_name_plural = _("boards")

    def __str__(self) -> str:
        return self.title

    @property
    def chain_id(self) -> str:
        return self.id

    @property
    def is_managed(self) -> bool:
        return not self.attached_folder

    @property
    def workspace(self) -> Path:
        return Path(self.attached_folder) if self.attached_folder else settings.HOME / "workspaces" / self.id

    @property
    def data_folder(self) -> Path:
        """Snapshots, isolated copies, scratch folders and attachments."""
        return settings.HOME / "boards" / self.id
