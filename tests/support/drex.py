"""What tests of the Drex client and the library share."""

import asyncio
import base64
import io
import random

import pytest
from PIL import Image

from gate import NaceClassifier
from gate.testing import StandInDrex

KEY = "nace_sk_only_for_tests"
SETTINGS = ("NACE_API_KEY", "NACE_BASE_URL", "NACE_DEFAULT_DECISION_MODEL", "OPENROUTER_API_KEY")


@pytest.fixture(scope="module")
def drex_server():
    with StandInDrex() as server:
        yield server


@pytest.fixture
def drex(drex_server, monkeypatch):
    for name in SETTINGS:
        monkeypatch.delenv(name, raising=False)
    drex_server.reset()
    return drex_server


@pytest.fixture
def classifier(drex):
    return NaceClassifier(base_url=drex.url, api_key=KEY)


@pytest.fixture(params=["sync", "async"])
def invoke(request):
    """Runs a test once with `invoke` and once with `ainvoke`."""
    if request.param == "sync":
        return lambda runnable, *args: runnable.invoke(*args)
    return lambda runnable, *args: asyncio.run(runnable.ainvoke(*args))


def picture(kind="PNG", size=(4, 4), colour="red", noise=False):
    image = Image.new("RGB", size, colour)
    if noise:
        image.frombytes(random.Random(colour).randbytes(3 * size[0] * size[1]))
    out = io.BytesIO()
    image.save(out, kind, compress_level=1)
    return out.getvalue()


def data_url(data, kind="png"):
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
