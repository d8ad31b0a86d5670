import json
from types import SimpleNamespace
from unittest import mock

import anyio
import httpx
import pytest
from hypothesis import given, strategies
from hypothesis import settings as examples

from nace_review.server import limits

TEXT = strategies.text('[]{}"\\a', max_size=12)


async def echo(scope, receive, send):
    body, more = b"", scope["method"] == "POST"
    while more:
        message = await receive()
        body, more = body + message["body"], message["more_body"]
    length = dict(scope["headers"]).get(b"content-length", b"")
    await send({"type": "http.response.start", "status": 200, "headers": [(b"x-length", length)]})
    await send({"type": "http.response.body", "body": body})


@pytest.fixture
def request_():
    transport = httpx.ASGITransport(limits.limited(echo))

    async def send(method, options):
        async with httpx.AsyncClient(transport=transport) as client:
            return await client.request(method, "http://testserver/api/x", **options)

    return lambda method, **options: anyio.run(send, method, options)


async def chunks(count):
    for number in range(count):
        yield bytes([number]) * 2**19


def test_a_body_up_to_the_limit_arrives_whole_with_its_length(request_, settings):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 3 * 2**20
    response = request_("POST", content=chunks(6))
    assert response.content == b"".join(bytes([number]) * 2**19 for number in range(6))
    assert response.headers["x-length"] == str(3 * 2**20)


def test_a_larger_body_is_refused_whether_or_not_it_declares_its_length(request_, settings):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 2**20
    for content in (bytes(2**20 + 1), chunks(3)):
        response = request_("POST", content=content)
        assert response.status_code == 413
        assert "1 MB" in response.json()["detail"]


def test_each_token_has_its_own_rate_which_starts_again_each_minute(
    request_, settings, monkeypatch
):
    settings.RATE_LIMIT = 2
    clock = SimpleNamespace(monotonic=lambda: 6015)
    monkeypatch.setattr(limits, "time", clock)
    a, b = ({"Authorization": f"Bearer {name}"} for name in "ab")
    responses = [request_("GET", headers=headers) for headers in (a, a, b, a)]
    assert [response.status_code for response in responses] == [200, 200, 200, 429]
    assert responses[-1].headers["retry-after"] == "45"
    clock.monotonic = lambda: 6060
    assert request_("GET", headers=a).status_code == 200


@examples(derandomize=True, deadline=None, max_examples=60)
@given(strategies.integers(120, 136), TEXT, TEXT, strategies.sampled_from([7, 2**20]))
def test_nesting_is_measured_exactly_whatever_the_strings_hold(depth, key, text, piece):
    value = text
    for level in range(depth):
        value = [text, value] if level % 2 else {key: value}
    with mock.patch.object(limits, "PIECE", piece):
        assert limits.nests_too_deeply(json.dumps(value).encode()) == (depth > limits.MAX_NESTING)
