from django.db import models


class Worker(models.Model):
    """A process that executes runs. It reports every few seconds."""

    id = models.UUIDField(primary_key=True)
    name = models.TextField()
    seen_at = models.DateTimeField()
    runs = models.IntegerField(default=0)


class Database(models.Model):
    """The one row that says which database this was when a worker last started on it."""

    identity = models.TextField()
