"""Celery's part: it rings, and the runner does the rest."""

from typing import Any
from uuid import UUID

from celery import signals

from nace_review.celery import app
from nace_review.runs.wake import TASK
from nace_review.streams import inquiries
from nace_review.worker.runner import Runner

runner = Runner()


@app.task(name=TASK, shared=False)
def advance(run_id: str) -> None:
    runner.submit(UUID(run_id))


@app.task(name=inquiries.TASK, shared=False)
def inquire(key: str) -> None:
    runner.inquire(UUID(key))


@signals.worker_init.connect
def start(**details: Any) -> None:
    runner.start()


@signals.worker_shutdown.connect
def stop(**details: Any) -> None:
    runner.stop()
