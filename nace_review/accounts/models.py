from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone


class Token(models.Model):
    """A bearer token of a person or of an outside agent. Only its hash is kept."""

    name = models.CharField(max_length=100, blank=True)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    hint = models.CharField("starts with", max_length=12, editable=False)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, null=True, blank=True, related_name="tokens"
    )
    agent_slug = models.CharField("agent", max_length=200, blank=True)
    created_at = models.DateTimeField("created", default=timezone.now)
    expires_at = models.DateTimeField("expires", null=True, blank=True)
    revoked_at = models.DateTimeField("revoked", null=True, blank=True)
    last_used_at = models.DateTimeField("last used", null=True, blank=True)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.CheckConstraint(
                name="token_has_one_holder",
                condition=Q(user__isnull=False, agent_slug="")
                | (Q(user__isnull=True) & ~Q(agent_slug="")),
            )
        ]

    def __str__(self) -> str:
        return f"{self.hint}… of {self.holder}"

    @property
    def holder(self) -> str:
        return self.user.username if self.user else f"agent:{self.agent_slug}"

    @property
    def state(self) -> str:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= timezone.now() else "active"


class PasswordLink(models.Model):
    """A person's latest link. Its signature covers `nonce`, so a new link ends the one before."""

    user = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True, related_name="+"
    )
    nonce = models.TextField()
    mailed_at = models.DateTimeField(null=True)
