from django.db import models
from django.db.models.functions import Now


class AuditEntry(models.Model):
    """One thing that happened. Names are text, so an entry outlives its user and its agent."""

    at = models.DateTimeField(db_default=Now())
    kind = models.TextField()
    actor = models.TextField()
    subject = models.TextField()
    data = models.TextField(help_text="ASCII JSON")

    class Meta:
        db_table = "audit_entry"
        verbose_name = "entry"
        verbose_name_plural = "entries"

    def __str__(self) -> str:
        return f"{self.pk}: {self.kind} {self.subject}"


class Unsealed(models.Model):
    """An entry that awaits its link. A trigger writes this row, with the entry's digest."""

    entry_id = models.BigIntegerField(primary_key=True)
    digest = models.BinaryField()


class Link(models.Model):
    """An entry's place in the hash chain. No foreign key: a link must outlive a removed entry."""

    position = models.BigIntegerField(primary_key=True)
    entry_id = models.BigIntegerField(unique=True)
    hash = models.BinaryField()
