import pytest
from django.test import Client

from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import register
from nace_review.agents.models import AgentKind
from nace_review.example.front_desk import INTENTS
from nace_review.front_desk.catalogues import live_catalogue
from nace_review.front_desk.models import Example
from nace_review.ledger.purging import purge_threads
from nace_review.runs.models import Thread
from tests.support.ledger import recorded

PAGE = "/front-desks/desk/"


@pytest.fixture
def desk(client, make_user):
    client.force_login(make_user("olga", "operator"))
    return register("desk", kind=AgentKind.FRONT_DESK, acting_user=SYSTEM)


def add(client, name, examples="", agent=None):
    agent = agent or register("helper", acting_user=SYSTEM)
    return client.post(f"{PAGE}intent/", {"name": name, "agent": agent.pk, "examples": examples})


def test_an_intent_is_added_once_and_never_goes_to_a_front_desk(client, desk):
    add(client, "refund", "Pay me back\r\n\r\nRefund it")
    assert "Another intent has this name" in add(client, "refund").text
    assert "valid choice" in add(client, "loop", agent=desk).text
    (intent,) = live_catalogue(desk).intents
    assert (intent.examples, intent.route) == (("Pay me back", "Refund it"), "helper")
    client.post(f"{PAGE}intent/?name=refund", {"delete": ""})
    assert not desk.intents.exists() and not desk.examples.exists()


def test_train_makes_answers_live_only_when_they_help(client, desk, encoder):
    def answer(name, texts):
        intent = desk.intents.get(name=name)
        Example.objects.bulk_create(
            Example(desk=desk, intent=intent, text=text, live=False) for text in texts
        )

    for number, texts in enumerate(INTENTS.values()):
        add(client, f"k{number}")
        answer(f"k{number}", texts)
    assert "version 1 is live" in client.post(f"{PAGE}train/", follow=True).text
    assert len(live_catalogue(desk).examples()) == 18
    answer("k0", ["Tell me a joke"])
    assert "no better" in client.post(f"{PAGE}train/", follow=True).text
    assert len(live_catalogue(desk).examples()) == 18


def test_a_front_desk_is_made_in_the_admin_and_loads(client, make_user):
    client.force_login(make_user("dev", "developer"))
    fields = {"slug": "new", "enabled": "on", "max_seconds": 60, "max_steps": 10}
    page = client.post("/admin/agents/agent/add/?kind=front_desk", fields, follow=True).text
    assert "new is saved." in page and "/front-desks/new/" in page


def test_a_page_left_open_keeps_the_examples_that_came_and_went_meanwhile(client, desk):
    add(client, "refund", "one\ntwo\nthree")
    intent = desk.intents.get()
    desk.examples.filter(text="two").delete()
    desk.examples.create(intent=intent, text="trained")
    fields = {"name": "refund", "agent": intent.agent_id, "shown": "one\r\ntwo\r\nthree"}
    client.post(f"{PAGE}intent/?name=refund", fields | {"examples": "one\ntwo\ntyped"})
    assert [each.text for each in desk.examples.all()] == ["one", "trained", "typed"]


def test_what_was_typed_for_an_intent_that_a_colleague_deleted_can_be_added_anew(client, desk):
    helper, page = register("helper", acting_user=SYSTEM), f"{PAGE}intent/?name=refund"
    assert "renamed or deleted" in client.get(page, follow=True).text
    typed = {"name": "refund", "agent": helper.pk, "shown": "one", "examples": "one\ntyped"}
    shown = client.post(page, typed).context
    assert not desk.intents.exists()
    client.post(shown["action"], {field.name: field.value() or "" for field in shown["form"]})
    assert [each.text for each in desk.examples.all()] == ["one", "typed"]


def test_a_developer_proposes_a_route_that_needs_an_operator(client, desk, make_user):
    recorded(desk)
    dev = Client()
    dev.force_login(make_user("dev", "developer"))
    fields = {"name": "refund", "agent": register("helper", acting_user=SYSTEM).pk, "examples": "a"}
    assert "Propose it to an operator" in dev.post(f"{PAGE}intent/", fields).text
    for name in ("refund", "orders"):
        dev.post(f"{PAGE}intent/", fields | {"name": name, "propose": ""})
    url = desk.proposed.get(name="refund").get_absolute_url()
    dev.post(url, fields)
    assert not desk.intents.exists() and 'value="refund"' in client.get(url).text
    client.post(url, fields)
    assert (desk.intents.get().name, desk.proposed.get().name) == ("refund", "orders")


def test_retention_takes_what_was_learnt_from_a_thread(client, desk, encoder):
    thread = Thread.objects.create(id="old", agent=desk)
    for number, texts in enumerate(INTENTS.values()):
        add(client, f"k{number}")
        intent = desk.intents.get(name=f"k{number}")
        for text in texts:
            desk.examples.create(intent=intent, text=f"{text} ", live=False, thread=thread)
    client.post(f"{PAGE}train/")
    typed = "\n".join(["typed", *texts])
    client.post(
        intent_page := f"{PAGE}intent/?name=k2",
        {"name": "k2", "agent": intent.agent_id, "examples": typed},
    )
    purge_threads([thread.id])
    assert live_catalogue(desk).examples() == [("typed", "k2")]
    assert texts[0] not in str(desk.trainings.get().artifact) + client.get(intent_page).text
