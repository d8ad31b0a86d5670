import email
import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from io import BytesIO

import pytest
import requests
from aiosmtpd.controller import Controller
from django.db import connection
from django.utils import timezone
from hypothesis import given, settings
from hypothesis import strategies as st
from standardwebhooks import Webhook

from gate.core.quorum import Need, Quorum
from gate.masking.masker import MASK
from nace_review.accounts.actor import SYSTEM, actor_of
from nace_review.accounts.links import address
from nace_review.agents.actions import update_agent
from nace_review.ledger import assignments
from nace_review.ledger.models import Call
from nace_review.notifications import actions, sending, unsent
from nace_review.notifications.dispatcher import Dispatcher
from nace_review.notifications.models import Channel, Delivery, Event, Notice
from nace_review.notifications.wording import inert, lines_for
from nace_review.runs.actions import cancel_run
from nace_review.runs.models import Run
from tests.inbox.rows import ask, hold, waiting_run
from tests.support.mail_server import mail_server
from tests.support.programs import free_port, wait_for
from tests.support.receiver import Receiver

pytestmark = pytest.mark.django_db
SECRET = "whsec_" + "c2VjcmV0" * 4
MARKUP = "<!channel> <a href=x>*b*</a> [pay](https://evil.example) @here _i_ `c` 10.0.0.1"


def webhook(receiver, **fields):
    url = f"http://{receiver.address}/token-in-path"
    return Channel.objects.create(name="hook", kind="webhook", url=url, secret=SECRET, **fields)


def apprise(receiver, **fields):
    return Channel.objects.create(name="chat", url=f"json://{receiver.address}/token", **fields)


def work(channel, *, later=True):
    """One round, by default after every pause has passed."""
    if later:
        Channel.objects.update(quiet_until=timezone.now())
        Delivery.objects.update(due_at=timezone.now())
    actions.gather(channel.id)
    while actions.deliver_next(channel.id):
        pass


def told(receiver):
    sent = [each.json for each in receiver.received]
    return [(each["type"], [item["id"] for item in each["data"]["items"]]) for each in sent]


def test_a_held_call_is_told_once_signed_with_a_link_and_no_arguments(receiver):
    hold()  # before the channel's time
    channel = webhook(receiver)
    call, _ = hold(), hold(status="allowed")
    work(channel), actions.forget_old(), work(channel)
    (got,) = receiver.received
    (item,) = Webhook(SECRET).verify(got.body, got.headers)["data"]["items"]
    assert (item["agent"], item["tool"]) == ("billing", "pay")
    assert item["url"].endswith(f"/calls/{call.id}/")
    assert b"ann@example.com" not in got.body


def test_people_are_told_an_agents_name_and_programs_its_slug(receiver):
    channel = webhook(receiver)
    update_agent(hold().agent, name="Lamp shop", acting_user=SYSTEM)
    work(channel)
    items = receiver.received[0].json["data"]["items"]
    assert items[0]["agent"] == "billing"
    assert lines_for(Event.HELD, items)[0][0] == "Lamp shop wants to call pay"


def test_arguments_are_sent_only_on_request_and_masked(receiver):
    channel = webhook(receiver, with_arguments=True)
    hold(args={"to": "hunter2", "note": "\0\ud800"}, secret=["pay.to"])
    work(channel)
    assert receiver.received[0].json["data"]["items"][0]["args"] == {"to": MASK, "note": "\0\ud800"}


def test_arguments_take_no_query_for_each_call(django_assert_max_num_queries):
    items = [{"id": str(hold().id), "tool": "pay"} for _ in range(5)]
    with django_assert_max_num_queries(1):
        assert all("args" in item for item in unsent.with_arguments(items))


def test_a_channel_of_one_agent_hears_of_its_questions_and_ends_only(receiver):
    ours, other = waiting_run(), waiting_run("other")
    channel = webhook(receiver, agent=ours.agent, on_end=True)
    question, _, _ = ask(run=ours), ask(run=other), hold(run=other)
    work(channel)
    for run in (ours, other):
        cancel_run(run.id, acting_user=SYSTEM)
    Run.objects.update(finished_at=timezone.now())  # now() stands still in a test's transaction
    work(channel), actions.forget_old(), work(channel)
    assert told(receiver) == [
        ("interrupt.raised", [str(question.id)]),
        ("run.ended", [str(ours.id)]),
    ]
    Run.objects.update(status="succeeded", finished_at=timezone.now())  # as after a retry
    work(channel)
    assert receiver.received[2].json["data"]["items"][0]["status"] == "succeeded"


def test_more_ends_than_one_round_takes_are_all_told_after_a_long_stop(receiver):
    long_ago = timezone.now() - timedelta(days=2)
    channel = webhook(receiver, on_end=True, since=long_ago, ends_read_at=long_ago)
    run = waiting_run()
    ended = {"status": "failed", "finished_at": long_ago + timedelta(hours=1)}
    Run.objects.bulk_create(
        Run(agent=run.agent, thread=run.thread, **ended) for _ in range(unsent.MOST + 1)
    )
    for _ in range(3):
        work(channel), actions.forget_old()
    ids = [key for _, keys in told(receiver) for key in keys]
    assert len(ids) == len(set(ids)) == unsent.MOST + 1
    assert not Notice.objects.exists()


def test_a_reminder_comes_once_near_the_deadline_and_not_before_half_time(receiver):
    yesterday = timezone.now() - timedelta(days=1)
    due = hold(hours=0.5, created_at=yesterday)
    hold(hours=2, created_at=yesterday), hold(hours=0.5)
    channel = webhook(receiver)
    work(channel), work(channel)
    assert told(receiver) == [("call.due", [str(due.id)])]


def test_each_hand_over_and_escalation_is_told_once_and_a_claim_is_not(receiver, make_user):
    rita = actor_of(make_user("rita", "reviewer"))
    make_user("lena", "reviewer", "leads")
    needs = Quorum((Need(escalate_after=1, escalate_to=("leads",)),)).to_json()
    long_ago = timezone.now() - timedelta(hours=1)
    call, question = hold(needs=needs, created_at=long_ago, escalate_at=long_ago), ask()
    channel = webhook(receiver)
    assignments.claim(Call, call.id, acting_user=rita)
    work(channel)
    for card in (call, question):
        assignments.hand_over(type(card), card.id, acting_user=rita, user="lena")
    work(channel), actions.forget_old(), work(channel)
    assignments.escalate_overdue()
    work(channel)
    sent = [(each.json["type"], each.json["data"]["items"][0]["to"]) for each in receiver.received]
    assert sent == [
        ("call.handed", {"user": "lena"}),
        ("interrupt.handed", {"user": "lena"}),
        ("call.handed", {"groups": ["leads"]}),
    ]


def test_a_burst_is_the_first_message_and_then_one_more(receiver):
    channel, run = apprise(receiver), waiting_run()
    for _ in range(26):
        hold(run=run), work(channel, later=False)
    work(channel)
    first, rest = (each.json for each in receiver.received)
    assert ("1 call " in first["title"], "25 calls" in rest["title"]) == (True, True)
    assert "And 15 more" in rest["message"]


def test_a_failure_is_tried_again_later_with_the_same_id_and_body_then_given_up(receiver, caplog):
    channel = webhook(receiver)
    receiver.statuses += [500] * 20
    hold(), work(channel), work(channel, later=False)
    assert len(receiver.received) == 1
    for _ in range(10):
        work(channel)
    assert len(receiver.received) == len(actions.RETRY_SECONDS) + 1
    assert len({(each.headers["webhook-id"], each.body) for each in receiver.received}) == 1
    assert Delivery.objects.values_list("state", "error").get() == (
        "failed",
        "The receiver answered 500.",
    )
    assert "token" not in caplog.text


@pytest.mark.parametrize("make", [webhook, apprise])
def test_a_redirect_is_a_failure_and_is_not_followed(receiver, make, caplog):
    channel = make(receiver)
    Channel.objects.update(url=f"{channel.url}?redirect=yes")
    receiver.statuses.append(307)
    hold(), work(channel)
    assert (len(receiver.received), Delivery.objects.get().state) == (1, "waiting")
    assert "token" not in caplog.text


@pytest.mark.parametrize("make", [webhook, apprise])
def test_a_silent_receiver_is_given_up_on_in_time(receiver, make, monkeypatch):
    monkeypatch.setattr(sending, "TIMEOUT", 0.2)
    channel = make(receiver)
    receiver.open.clear()
    hold(), work(channel)
    assert Delivery.objects.exclude(error="").get().state == "waiting"


def test_people_are_not_called_to_what_was_decided_during_an_outage(receiver):
    channel = apprise(receiver)
    receiver.statuses.append(500)
    hold(), work(channel)
    Call.objects.update(status="rejected")
    work(channel)
    assert (len(receiver.received), Delivery.objects.get().state) == (1, "dropped")


def test_markup_that_an_agent_wrote_is_text_in_an_email():
    inbox = []

    class Mailbox:
        async def handle_DATA(self, server, session, envelope):
            inbox.append(email.message_from_bytes(envelope.content))
            return "250 OK"

    server = Controller(Mailbox(), hostname="127.0.0.1", port=free_port(), ready_timeout=30)
    server.start()
    url = f"mailto://127.0.0.1:{server.port}?from=gate@example.com&to=rita@example.com"
    channel = Channel.objects.create(name="mail", url=url, with_arguments=True)
    call = hold(MARKUP, {"text": MARKUP})
    work(channel)
    server.stop()
    (mail,) = inbox
    parts = [part.get_payload(decode=True) for part in mail.walk() if not part.is_multipart()]
    text = b"".join(parts).decode()
    assert re.search(f'<a href="[^"]+/calls/{call.id}/"', text) and "evil" in text
    assert not re.search(r"<a href=x|evil\.example|@here|!channel>|pay\]\(|10\.0\.0\.1", text)


@pytest.mark.parametrize(
    ("url", "link"),
    [
        ("slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ", "<{}|"),
        ("workflows://teams.invalid/workflow/signature", "]({})"),
    ],
)
def test_slack_and_teams_get_our_link_and_none_of_an_agents_markup(url, link, monkeypatch):
    sent = []

    def answer(adapter, request, **options):
        sent.append(request.body)
        response = requests.Response()
        response.status_code, response.raw = 200, BytesIO(b"ok")
        return response

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", answer)
    channel = Channel.objects.create(name="chat", url=url)
    call = hold(MARKUP)
    work(channel)
    (body,) = sent
    assert link.format(f"{address()}/calls/{call.id}/") in body
    assert "evil" in body and not re.search(r"<!channel|<a href|evil\.example|@here|\*b\*", body)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text(st.characters() | st.sampled_from(list(MARKUP))))
def test_any_text_becomes_one_line_without_markup(text):
    line = inert(text)
    assert line.isprintable()
    assert not re.search(r"[<>\[\]*~`@&]|://|\.[a-z]|(^| )_", line)


def test_an_ordinary_tools_name_is_unchanged():
    assert inert("delete_customer-2") == "delete_customer-2"


@pytest.mark.django_db(transaction=True)
def test_several_processes_at_once_tell_each_call_once(receiver):
    channel, run = webhook(receiver), waiting_run()
    ids = [str(hold(run=run).id) for _ in range(5)]

    def process(_):
        work(channel, later=False)
        connection.close()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(process, range(6)))
    assert told(receiver) == [("call.held", ids)]


@pytest.mark.django_db(transaction=True)
def test_a_stuck_receiver_holds_up_neither_the_tick_nor_another_channel(receiver):
    dispatcher = Dispatcher()
    with Receiver() as stuck:
        stuck.open.clear()
        webhook(stuck), webhook(receiver), hold()
        sent = Delivery.objects.filter(state="sent")
        wait_for(lambda: dispatcher.tick() or (stuck.received and sent.count() == 1))
    wait_for(lambda: sent.count() == 2)


@pytest.mark.parametrize(
    ("url", "limit"),
    [
        (f"discord://{'1' * 18}/{'a' * 64}", 2000),
        ("slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ", 3000),
        ("slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ?blocks=yes", 3000),
    ],
)
def test_a_burst_fits_one_message_of_the_service_and_counts_the_rest(url, limit, monkeypatch):
    texts = []

    def answer(adapter, request, **options):
        json.loads(request.body, object_hook=lambda part: texts.extend(map(str, part.values())))
        response = requests.Response()
        response.status_code, response.raw = 200, BytesIO(b"ok")
        return response

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", answer)
    channel = Channel.objects.create(name="chat", url=url, with_arguments=True)
    for _ in range(10):
        hold("send_mail", {"text": "word " * 100})
    work(channel)
    (body,) = (text for text in texts if "wants to call" in text)
    assert len(body) <= limit
    assert f"And {10 - body.count('wants to call')} more" in body


@pytest.mark.filterwarnings("ignore:Session.login_data")
def test_an_apprise_mail_url_signs_in_over_tls(tmp_path, settings, monkeypatch):
    with mail_server(tmp_path, settings, monkeypatch) as box:
        url = f"mailtos://{box.login}?smtp=127.0.0.1&from=gate@example.com&to=rita@example.com"
        channel = Channel.objects.create(name="mail", url=url)
        hold()
        work(channel)
    assert [mail["Subject"] for mail in box.received] == ["Nace Review: 1 call waiting for review"]
