from datetime import timedelta
from pathlib import Path

from django.contrib.auth.models import AbstractUser
from django.db import models
from django.db.models.functions import Upper
from django.utils import timezone
from django.utils.translation import gettext_lazy as _


class User(AbstractUser):
    """A superuser is an operator: they run the server, and may act as an admin of any organisation."""

    class Meta(AbstractUser.Meta):
        constraints = [models.UniqueConstraint(Upper("username"), name="one_username_in_any_case")]

    @classmethod
    def named(cls, name: str) -> "User | None":
        """The user of that name, whatever its case, or None."""
        return cls.objects.filter(username__iexact=cls.normalize_username(name)).first()


class Organisation(models.Model):
    LOCAL_SLUG = "local"

    slug = models.SlugField(_("slug"), unique=True)
    name = models.CharField(_("name"), max_length=200)
    # The host folders that the operator lets it use.
    roots = models.JSONField(_("roots"), default=list, blank=True)
    created_at = models.DateTimeField(_("created"), auto_now_add=True)

    class Meta:
        ordering = ["slug"]
        verbose_name = _("organisation")
        verbose_name_plural = _("organisations")

    def __str__(self) -> str:
        return self.name

    @property
    def is_local(self) -> bool:
        """The organisation of terminal runs, which needs no roots."""
        return self.slug == self.LOCAL_SLUG

    @property
    def chain_id(self) -> str:
        return f"org-{self.pk}"

    def root_paths(self) -> tuple[Path, ...]:
        self.refresh_from_db(fields=["roots"])  # a root that was taken away must end at once
        return (Path("/"),) if self.is_local else tuple(map(Path, self.roots))


class SigningKey(models.Model):
    """The Ed25519 key that signs an organisation's evidence."""

    organisation = models.OneToOneField(Organisation, models.CASCADE, related_name="+")
    public_key = models.TextField(help_text="As PEM.")
    encrypted_key = models.TextField()


class Role(models.TextChoices):
    ADMIN = "admin", _("Admin")
    MEMBER = "member", _("Member")
    REVIEWER = "reviewer", _("Reviewer")


class Membership(models.Model):
    organisation = models.ForeignKey(Organisation, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.CharField(_("role"), max_length=10, choices=Role)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["organisation", "user"], name="one_membership_each")]

    def __str__(self) -> str:
        return f"{self.user} ({self.role})"


class Visit(models.Model):
    """A person's latest visit to an organisation's home page. It ends when they do not load the page for a while."""

    ENDS_AFTER = timedelta(hours=3)

    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    organisation = models.ForeignKey(Organisation, models.CASCADE, related_name="+")
    since = models.DateTimeField(help_text="The last look of the visit before.")
    looked_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "organisation"], name="one_visit_each")]

    def look(self) -> None:
        if timezone.now() - self.looked_at > self.ENDS_AFTER:
            self.since = self.looked_at
        self.looked_at = timezone.now()
        self.save()


class Token(models.Model):
    """An API token for one membership. Only a prefix and a hash are kept."""

    class Kind(models.TextChoices):
        PERSON = "person", _("Person")
        AGENT = "agent", _("Agent")

    membership = models.ForeignKey(Membership, models.CASCADE, related_name="tokens")
    kind = models.CharField(max_length=10, choices=Kind)
    name = models.CharField(max_length=64, blank=True)
    prefix = models.CharField(max_length=12)
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField(null=True, blank=True, help_text="Null if it lasts until it is revoked.")

    def __str__(self) -> str:
        return f"{self.prefix}…"

    @property
    def has_ended(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()


class Invitation(models.Model):
    """A link with which one person can join. Only its hash is kept, and the row goes once it is used or revoked."""

    organisation = models.ForeignKey(Organisation, models.CASCADE, related_name="invitations")
    role = models.CharField(_("role"), max_length=10, choices=Role)
    note = models.CharField(max_length=64, blank=True, help_text="Who it is meant for.")
    digest = models.CharField(max_length=64, unique=True)
    created_by = models.ForeignKey(User, models.CASCADE, null=True, blank=True, related_name="+")
    expires_at = models.DateTimeField()

    class Meta:
        ordering = ["-id"]
