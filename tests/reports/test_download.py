import asyncio
from itertools import repeat

import pytest
from a2wsgi import WSGIMiddleware

from nace_review.reports import download

CHUNK = "x" * (download.PIECE + 1)
SCOPE = {
    "type": "http",
    "method": "GET",
    "path": "/calls.csv",
    "query_string": b"",
    "http_version": "1.1",
    "headers": [],
}


def fetch(chunks, reader):
    """What is sent to a reader who "stays", or who "leaves" or "stalls" after a few pieces."""
    sent = []

    def view(environ, start_response):
        start_response("200 OK", [])
        return map(str.encode, download.while_read(chunks))

    async def serve():
        left = asyncio.Event()

        async def receive():
            await left.wait()
            return {"type": "http.disconnect"}

        async def send(message):
            sent.append(message)
            if len(sent) == 5 and reader == "leaves":
                left.set()
            if len(sent) == 5 and reader == "stalls":
                await asyncio.Event().wait()

        await download.watched(WSGIMiddleware(view))(SCOPE, receive, send)

    asyncio.run(serve())
    return sent[1:]


def test_a_reader_who_stays_gets_all_of_it():
    sent = fetch(repeat(CHUNK, 3), "stays")
    assert b"".join(each["body"] for each in sent).decode() == CHUNK * 3
    assert not sent[-1].get("more_body")


@pytest.mark.parametrize(("reader", "patience"), [("leaves", 60), ("stalls", 0.05)])
def test_a_download_stops_with_its_reader_and_does_not_look_whole(reader, patience, monkeypatch):
    monkeypatch.setattr(download, "STALL_SECONDS", patience)
    chunks = repeat(CHUNK, 1000)
    assert all(each["more_body"] for each in fetch(chunks, reader))
    assert len(list(chunks)) > 900
