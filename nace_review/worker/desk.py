"""A front desk's run stays in its process while a client streams the words of its children."""

from __future__ import annotations

from gate.core.modes import Mode
from nace_review.front_desk.words import Words
from nace_review.runs import events
from nace_review.worker.stream import Stream
from nace_review.worker.waiting import Stay

PATIENCE = 1.0  # seconds of silence after which the desk looks at its other children
_MARK = "words"


async def hear(stream: Stream, stay: Stay) -> list[str] | None:
    """Empty after a silence. None if there is nothing to wait for, or no room to."""
    writer, words = stream.ledger.writer, Words.at(stream.told(_MARK))

    async def look() -> tuple[list[str], float]:
        texts, child = await writer.do(Mode.ASYNC, words.read, writer.lease.run.id)
        return texts, 0 if texts or child != speaker else PATIENCE

    texts, speaker = await writer.do(Mode.ASYNC, words.read, writer.lease.run.id)
    if not texts:
        if speaker is None or stay.ended or not stay.has_room([]):
            return None
        with stay.waiting():
            texts = await events.poll(speaker, look, lambda event: True, PATIENCE)
    stream.note(_MARK, words.mark)
    return texts
