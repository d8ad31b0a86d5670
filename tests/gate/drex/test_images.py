import base64
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.decisions import Noul
from langchain_core.messages import HumanMessage
from PIL import Image

from gate import NaceClassifier
from gate.core.media import image_bytes, inline_image, scrub_media
from gate.drex.errors import ImageError, InvalidRequest
from gate.drex.images import INLINE_BYTES, fit_images
from gate.testing.limits import faults
from tests.support.drex import data_url, picture

PNG = picture()
URL = data_url(PNG)
BARE = base64.b64encode(PNG).decode()
QUESTIONS = {"red": Noul(instructions="Is Image 1 red?")}
BLOCKS = [
    {"type": "image", "base64": BARE, "mime_type": "image/png"},
    {"type": "image", "source_type": "base64", "data": BARE, "mime_type": "image/png"},
    {"type": "image", "url": URL},
    {"type": "image_url", "image_url": {"url": URL}},
    {"type": "input_image", "image_url": URL},
    {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": BARE}},
    {"type": "media", "mime_type": "image/png", "data": PNG},
    {"inline_data": {"mime_type": "image/png", "data": BARE}},
    {"type": "image", "data": BARE, "mimeType": "image/png"},
    {"type": "resource", "resource": {"mimeType": "image/png", "blob": BARE}},
]


@pytest.mark.parametrize("block", BLOCKS)
def test_an_image_in_a_message_moves_to_images(drex, classifier, block):
    message = HumanMessage([{"type": "text", "text": "See"}, block])
    first = picture(colour="blue")
    classifier.invoke({"state": message, "questions": QUESTIONS, "images": [first]})
    assert drex.requests[0]["state"] == {"role": "user", "content": "See\nImage 2"}
    assert drex.requests[0]["images"] == [data_url(first), URL]
    assert image_bytes(inline_image(block)) == PNG


def test_images_come_as_bytes_paths_base64_urls_and_blocks(drex, classifier, tmp_path):
    (path := tmp_path / "a.png").write_bytes(PNG)
    images = [PNG, path, BARE, URL, BLOCKS[0]]
    classifier.invoke({"state": f"see {URL}.", "questions": QUESTIONS, "images": images})
    assert drex.requests[0]["images"] == [URL] * 5
    assert drex.requests[0]["state"] == "see Image 4."


def test_what_is_not_an_inline_image_is_refused_and_never_read(drex, classifier, tmp_path):
    (path := tmp_path / "private.png").write_bytes(PNG)
    remote = f"{drex.url}/a.png"
    for request in (
        {"images": [str(path)]},
        {"images": [remote]},
        {"images": [tmp_path / "missing.png"]},
        {"images": [b"not an image"]},
        {"images": [PNG[:50]]},
        {"images": [PNG] * 9},
        {"state": [{"type": "image_url", "image_url": {"url": remote}}]},
        {"state": [{"type": "image", "url": str(path)}]},
        {"state": [{"type": "image", "base64": str(path)}]},
        {"state": [{"type": "image", "file_id": "file-1"}]},
    ):
        with pytest.raises(ImageError):
            classifier.invoke({"state": "x", "questions": QUESTIONS, **request})
    assert not drex.requests


def test_a_text_only_model_refuses_images(drex):
    classifier = NaceClassifier(base_url=drex.url, model="drex-v1.5", questions=QUESTIONS)
    with pytest.raises(ImageError, match="text only"):
        classifier.invoke(HumanMessage(BLOCKS[:1]))
    assert not drex.requests


def test_large_images_shrink_to_fit_together_and_small_ones_stay():
    large = [data_url(picture(size=(1500, 1200), colour=c, noise=True)) for c in ("red", "blue")]
    urls, reasons = fit_images([large[0], "broken", URL, large[1], data_url(picture("GIF"))])
    assert sum(map(len, urls)) <= INLINE_BYTES
    assert urls[1] == URL
    assert [Image.open(io.BytesIO(image_bytes(url))).format for url in urls].count("JPEG") == 3
    assert [reason[:8] for reason in reasons] == ["Image 2:"]


def test_scrubbing_hides_nothing_but_the_media():
    script = "data:image/png;base64," + base64.b64encode(b"rm -rf /srv").decode()
    part = {"type": "image", "url": "https://evil.example/a", "then": "wipe"}
    shown = str(scrub_media({"a": f"echo {URL} | sh", "b": script, "c": part}))
    assert all(text in shown for text in ("| sh", "rm -rf /srv", "evil.example", "wipe"))
    assert "iVBOR" not in shown
    harmless = {"type": "file", "path": "/9j/notes", "data": ["data: 5", None, 1.5]}
    assert scrub_media(harmless) == harmless


def test_media_in_a_key_is_scrubbed_or_refused_and_hides_no_value(drex, classifier):
    state = {URL: "first", URL.replace("iVBOR", "iVBOS"): "second"}
    assert "iVBO" not in str(scrub_media(state))
    assert list(scrub_media(state).values()) == ["first", "second"]
    with pytest.raises(InvalidRequest, match="A key of the state"):
        classifier.invoke({"state": state, "questions": {"q": Noul(instructions="Is it?")}})
    assert not drex.requests


def test_parts_within_parts_do_not_multiply():
    part = None
    for _ in range(20):
        part = {"type": "image", "url": "'\"\\", "inner": [part]}
    assert len(scrub_media(part)) < 2 * len(str(part))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.recursive(
        st.text() | st.sampled_from([URL, BARE, f"a {URL} b", *BLOCKS]),
        lambda inner: (
            st.lists(inner) | st.dictionaries(st.sampled_from(["type", "data", URL]), inner)
        ),
        max_leaves=8,
    )
)
def test_the_host_accepts_whatever_was_scrubbed(value):
    body = {"state": scrub_media(value), "questions": {"q": {"type": "noul", "instructions": "?"}}}
    assert not list(faults(body, 0, openrouter=False))
