import logging
import os
import socket
import sys
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import connections

from gate.tuning import tune_gc
from nace_review.sandbox.process import announce_weaknesses
from nace_review.server.health import live_workers

logger = logging.getLogger("nace_review.worker")


def on_ready(**kwargs: Any) -> None:
    tune_gc()
    logger.info("Worker %d is ready", os.getpid())


class Command(BaseCommand):
    help = "Execute runs, in scaled mode. Start as many as you like, on any machines."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--check", action="store_true", help="exit 0 if a worker on this host is reporting"
        )

    def handle(self, *, check: bool, **options: Any) -> None:
        if check:
            if not live_workers().filter(name__startswith=f"{socket.gethostname()}:").exists():
                raise CommandError("No worker on this host has reported lately.")
            return
        if settings.EMBEDDED:
            raise CommandError(
                "In embedded mode `serve` executes runs itself. For workers, set "
                "NACE_REVIEW_DATABASE_URL and NACE_REVIEW_REDIS_URL."
            )
        from celery.signals import worker_ready

        from nace_review.celery import app

        logging.captureWarnings(True)
        announce_weaknesses()
        connections.close_all()
        worker = app.Worker(
            quiet=True, without_gossip=True, without_mingle=True, without_heartbeat=True
        )
        worker_ready.connect(on_ready)
        worker.start()
        sys.exit(worker.exitcode)
