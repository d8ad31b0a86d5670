import re
from datetime import timedelta
from io import BytesIO

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone
from PIL import Image

from gate.masking.masker import MASK
from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import register
from nace_review.agents.models import Agent
from nace_review.ledger.masking import thread_masker
from nace_review.runs.models import Blob, Run, RunMessage, new_id
from tests.inbox.rows import ask, hold, waiting_run

START = "/runs/new/?agent=billing"
MARKUP = "<img src=x onerror=alert(1)>\0\ud800"


@pytest.fixture
def dev(client, make_user):
    register("billing", acting_user=SYSTEM)
    client.user = make_user("dev", "developer")
    client.force_login(client.user)
    return client


def line(run, role, text="", *, fields=None, **message):
    message = {"role": role, "text": text, **message}
    return RunMessage(
        run=run, thread=run.thread, key=str(new_id()), message=message, **fields or {}
    )


def png():
    data = BytesIO()
    Image.new("RGB", (4, 4)).save(data, "PNG")
    return data.getvalue()


def test_a_message_with_an_image_starts_one_run_even_if_sent_twice(dev):
    for _ in range(2):
        upload = SimpleUploadedFile("photo.jpg", png())
        sent = dev.post(START, {"message": "One\r\ntwo", "images": upload, "key": "k"})
    run = Run.objects.get()
    assert sent.url == f"/runs/{run.id}/"
    text, image = run.input["messages"][0]["content"]
    assert text["text"] == "One\ntwo"
    assert image["image_url"]["url"].startswith("data:image/png;base64,")
    assert "One\ntwo" in dev.get(sent.url).text


@pytest.mark.parametrize(
    ("form", "fault"),
    [
        ({}, "Write a message"),
        ({"images": SimpleUploadedFile("a.png", b"<svg/>")}, "a.png is not a PNG"),
        ({"message": "Hi", "context": "[1]"}, "Write a JSON object"),
    ],
)
def test_a_bad_start_is_explained_and_queues_nothing(dev, form, fault):
    refused = dev.post(START, form)
    assert (refused.status_code, fault in refused.text, Run.objects.count()) == (422, True, 0)


def test_an_input_schema_becomes_the_form_and_its_secrets_are_masked(dev):
    members = {"count": {"type": "integer"}, "pin": {"type": "string", "format": "password"}}
    schema = {"type": "object", "properties": members, "required": ["count"]}
    Agent.objects.update(input_schema=schema)
    assert 'name="message"' not in dev.get(START).text
    assert dev.post(START, {"arg-count": "many"}).status_code == 422
    page = dev.post(START, {"arg-count": "3", "arg-pin": "hunter2"}, follow=True).text
    assert Run.objects.get().input == {"count": 3, "pin": "hunter2"}
    assert MASK in page and "hunter2" not in page


def test_a_follow_up_waits_for_its_turn_and_keeps_the_context(dev):
    dev.post(START, {"message": "Hi", "context": '{"user": 7}'})
    first = Run.objects.get()
    follow_up = f"{START}&thread={first.thread_id}"
    assert dev.post(follow_up, {"message": "More"}).status_code == 409
    assert "Cancelled by dev" in dev.post(f"/runs/{first.id}/cancel/", follow=True).text
    dev.post(follow_up, {"message": "More"})
    second = Run.objects.latest("id")
    assert (second.thread_id, second.context) == (first.thread_id, {"user": 7})
    assert f"/runs/{second.id}/" in dev.get(f"/runs/{first.id}/").text


def test_a_call_stands_after_its_message_although_that_was_saved_later(dev):
    run = waiting_run(starter=dev.user)
    call, inner = hold(run=run, tool_call_id="c1"), hold("inner", run=run)
    made = [{"id": "c1", "name": "pay", "args": {}}]
    user, turn, _, last = RunMessage.objects.bulk_create(
        [
            line(run, "user", "Pay."),
            line(run, "assistant", "On it.", tool_calls=made, fields={"model": "small-1"}),
            line(run, "tool", "Paid in full", tool_call_id="c1"),
            line(run, "assistant", "Done."),
        ]
    )
    page = dev.get(f"/runs/{run.id}/").text
    order = re.findall(r'<li id="(?:message|call)-([\w-]+)"', page)
    assert order == [str(each.id) for each in (user, turn, call, inner, last)]
    assert "small-1" in page and "Paid in full" in page
    assert "Pay." in dev.get("/runs/").text


def test_what_agents_wrote_is_text_and_their_secrets_are_masked(dev):
    run, text = waiting_run(starter=dev.user), f"{MARKUP} hunter2"
    result = {"text": text, "images": []}
    hold(MARKUP, {"to": "hunter2", MARKUP: text}, run=run, secret=["*.to"], result=result)
    ask(text, run=run)
    made = [{"id": None, "name": MARKUP, "args": {"to": "hunter2"}}]
    line(run, "assistant", text, tool_calls=made, fields={"model": MARKUP}).save()
    line(run, "tool", text, name=MARKUP).save()
    for ending in (
        {"output": {MARKUP: text}},
        {"status": "failed", "error": text, "traceback": text},
    ):
        Run.objects.update(input={"note": text}, **ending)
        page = dev.get(f"/runs/{run.id}/").text
        assert "<img src=x" not in page and "hunter2" not in page and MASK in page


def test_a_secret_split_between_pieces_of_streamed_text_is_held_back(dev):
    call = hold(args={"to": "hunter2"}, secret=["pay.to"])
    masker = thread_masker(call.run.thread_id)
    assert masker.finished("It is hun") == ("It is ", "hun")
    assert masker.finished("hunter2, ok") == (f"{MASK}, ", "ok")


def test_a_long_thread_is_shown_a_stretch_at_a_time_with_nothing_left_out(dev):
    run, start = waiting_run(starter=dev.user), timezone.now()
    RunMessage.objects.bulk_create(  # seven share each moment, so a stretch ends among equals
        line(run, "user", f"m{n}.", fields={"created_at": start + timedelta(seconds=n // 7)})
        for n in range(350)
    )
    seen, link = [], [f"/runs/{run.id}/"]
    while link:
        page = dev.get(link[0]).text
        shown = re.findall(r">m(\d+)\.<", page)
        assert len(shown) < 110
        seen, link = shown + seen, re.findall(r'id="earlier"><a href="([^"]+)"', page)
    assert seen == list(map(str, range(350)))


def test_a_run_and_its_images_are_for_those_who_may_see_it(dev, make_user):
    run = waiting_run(starter=dev.user)
    run.agent.reviewer_groups.create(name="finance")
    Run.objects.update(status="failed", traceback="In secret_module")
    for digest in ("abc", "other"):
        Blob.objects.create(thread=run.thread, digest=digest, data=png())
    (said,) = RunMessage.objects.bulk_create([line(run, "user", fields={"images": ["abc"]})])
    page = f"/runs/{run.id}/"
    image = f"{page}images/{said.id}/abc"
    assert dev.get(image)["Content-Type"] == "image/png"
    assert dev.get(image.replace("/abc", "/other")).status_code == 404
    assert "secret_module" in dev.get(page).text and page in dev.get("/runs/").text
    dev.force_login(make_user("fin", "reviewer", "finance"))
    assert "secret_module" not in dev.get(page).text
    assert (dev.post(f"{page}retry/").status_code, dev.get(START).status_code) == (403, 403)
    dev.force_login(make_user("rita", "reviewer", "developer"))
    assert {dev.get(url).status_code for url in (page, f"{page}live/", image)} == {404}
    assert page not in dev.get("/runs/").text
    dev.force_login(dev.user)
    dev.post(f"{page}retry/")
    assert Run.objects.get().status == "queued"


def test_a_run_and_the_history_name_every_approver_and_who_is_still_needed(dev):
    run, needs = waiting_run("billing", starter=dev.user), [{"approvers": 2}]
    hold(run=run, needs=needs, approvals=[{"by": "ann"}])
    both = {"approvals": [{"by": "ann"}, {"by": "bo"}], "decided_at": timezone.now()}
    hold(run=run, needs=needs, status="approved", decided_by="bo", **both)
    page = dev.get(f"/runs/{run.id}/").text
    assert "Waiting for 1 more approval" in page and "Approved by ann and bo" in page
    assert "ann and bo" in dev.get("/history/").text


def test_a_run_says_whether_its_agent_has_been_deployed_since(dev):
    run = waiting_run("billing", starter=dev.user)
    Run.objects.update(version="aaa")
    for version, words in (("aaa", "current code"), ("bbb", "The agent is now at")):
        Agent.objects.update(version=version)
        assert words in dev.get(f"/runs/{run.id}/").text
