from django.db import models
from django.utils import timezone


class SentForm(models.Model):
    """A form that has had its effect. `resends.py` keeps it from having another."""

    digest = models.TextField(primary_key=True)
    location = models.TextField()  # the page that it led to
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
