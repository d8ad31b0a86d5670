from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand

from nace_review.notifications.encryption import OTHER_KEY
from nace_review.notifications.models import Channel
from nace_review.server import database, dumps
from nace_review.worker.actions import notice_restore


class Command(BaseCommand):
    help = "Load a backup into an empty database, embedded or not."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **options: Any) -> None:
        dumps.restore(file)
        database.migrate()
        notice_restore(certain=True)
        self.stdout.write(f"Restored {file}")
        for channel in Channel.objects.only("name", "url", "secret"):
            if channel.unreadable:
                self.stderr.write(f"The notification channel {channel} can't send. {OTHER_KEY}")
