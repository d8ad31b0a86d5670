from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from nace_review.notifications.models import Channel
from nace_review.sandbox.files import note_backup
from nace_review.server import dumps


class Command(BaseCommand):
    help = "Write the whole database to one file. The server may keep running."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **options: Any) -> None:
        try:
            dumps.back_up(file)
        except OSError as error:
            raise CommandError(f"Cannot write {file}: {error.strerror}") from None
        note_backup(file)
        self.stdout.write(f"Backed up to {file}")
        if Channel.objects.exists():
            self.stdout.write(
                "Its notification channels are encrypted. To restore them you also need the "
                f"secret key, which is not in the backup: keep {settings.SECRET_KEY_SOURCE}."
            )
