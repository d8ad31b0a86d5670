from django.db import models
from django.db.models.functions import Now


class Entry(models.Model):
    """One thing that happened. Names are text, so an entry outlives its user and its agent."""

    at = models.DateTimeField(db_default=Now())
    kind = models.TextField()
    actor = models.TextField()
    subject = models.TextField()
    data = models.TextField(help_text="ASCII JSON")

    class Meta:
        verbose_name_plural = "entries"

    def __str__(self) -> str:
        return f"{self.pk}: {self.kind} {self.subject}"
