from django.db import models
from django.utils import timezone

from cybernetics.models.people import Token


class KeyedRequest(models.Model):
    """An API request with an `Idempotency-Key` that was carried out. See `cybernetics.web.idempotency`."""

    id = models.CharField(primary_key=True, max_length=64, help_text="A hash of the token and the key.")
    token = models.ForeignKey(Token, models.CASCADE, related_name="+")
    fingerprint = models.CharField(max_length=64)
    reply = models.TextField(blank=True, help_text="Empty until the request has ended well.")
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return f"request {self.pk[:12]}"
