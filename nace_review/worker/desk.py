"""A front desk's run stays in its process while a client streams the words of its children."""

from __future__ import annotations

from gate.core.modes import Mode
from nace_review.front_desk.words import Words
from nace_review.runs import events
from nace_review.worker.stream import Stream
from nace_review.worker.waiting import Stay

PATIENCE = 1.0  # seconds of silence after which the desk looks at its other children
_MARK = "words"


async def hear(stream: Stream, stay: Stay) -> tuple[str, list[str] | None]:
    """The reply's id, and more of its text.

    That is empty after a silence, and None if there is nothing to wait for, or no room to.
    """
    writer, words = stream.ledger.writer, Words.at(stream.told(_MARK))
    run, dropped = writer.lease.run.id, len(words.dropped)

    async def look() -> tuple[list[str], float]:
        texts, child = await writer.do(Mode.ASYNC, words.read, run)
        return texts, 0 if texts or child != speaker else PATIENCE

    texts, speaker = await writer.do(Mode.ASYNC, words.read, run)
    waits = speaker is not None and not stay.ended and stay.has_room([])
    if waits and not texts:
        with stay.waiting():
            texts = await events.poll(speaker, look, lambda event: True, PATIENCE)
    if len(words.dropped) > dropped:
        stream.start_over(len(words.dropped) + 1)
    stream.note(_MARK, words.mark)
    return words.reply_id(run), texts if texts or waits else None
