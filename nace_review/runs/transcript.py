"""Adds to the messages that a run's page shows."""

from __future__ import annotations

from collections.abc import Iterable

from gate.core.media import scrub_media
from gate.core.messages import Message
from nace_review import db
from nace_review.runs.blobs import Blobs
from nace_review.runs.leases import SQL, Write
from nace_review.runs.models import Run, RunMessage


def adding(run: Run, blobs: Blobs, messages: Iterable[tuple[str, Message, str]]) -> Write:
    """Each is a key, a message and its model. One whose key the thread has is left out."""
    rows = (
        RunMessage(
            run_id=run.id,
            thread_id=run.thread_id,
            key=key,
            message=scrub_media(message.to_json()),
            images=blobs.images(message.images),
            model=model,
        )
        for key, message, model in messages
    )
    return Write(SQL.add_messages, {"messages": db.as_json(*rows)})
