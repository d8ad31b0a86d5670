"""A front desk as a chat's user meets it, turn after turn."""

from pathlib import Path

import pytest

from gate.intents import Clause
from nace_review.example.front_desk import INTENTS
from nace_review.example.prompts import UNCLEAR
from nace_review.front_desk.conversation import as_follow_up
from tests.agent_server.conftest import is_review, say, sdk, until
from tests.agents.runs import Runs
from tests.support.programs import wait_for
from tests.support.stack import Stack

ORDER, REFUND = "Where is order 5512?", "Refund customer C-4100 $35"
POLICY = """
agents:
  money: {secret: [pay.pin], rules: [{tool: pay, action: ask}]}
  orders: {rules: [{tool: resend, action: allow}]}
"""
DESK = f"""
from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import register
from nace_review.agents.models import Agent
from nace_review.front_desk.actions import save_intent
from nace_review.front_desk.models import Intent

desk = register("desk", kind="front_desk", acting_user=SYSTEM)
for (name, slug, about), examples in {INTENTS}.items():
    agent = Agent.objects.get(slug="orders" if slug == "support" else "money")
    intent = Intent(desk=desk, name=name, description=about, agent=agent)
    save_intent(intent, examples, acting_user=SYSTEM)
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, project = tmp_path_factory.mktemp("chat"), Path(__file__).parent / "project"
    env = {"NACE_REVIEW_ENCODER": "", "GO_ON": folder / "go-on"}
    with Stack(folder, agents_dir=project, env=env) as stack:
        (folder / "policy.yaml").write_text(POLICY)
        stack.run("policy", "apply", folder / "policy.yaml")
        stack.run("shell", "-c", DESK)
        yield stack


@pytest.fixture
def stack(encoder, server):
    return server


@pytest.fixture
def client(stack):
    with sdk(stack) as client:
        yield client


@pytest.fixture
def thread(client):
    return client.threads.create()["thread_id"]


@pytest.fixture
def ask(client, thread):
    return lambda text: client.runs.wait(thread, "desk", input=say(text))["messages"][-1]["content"]


def test_a_follow_up_reaches_the_agent_that_answered_with_its_history(ask):
    assert ask(ORDER) == ORDER[:-1]
    assert ask("yes, that one") == f"{ORDER[:-1]} | yes, that one"
    assert ask("Close my old account") == f"{ORDER[:-1]} | yes, that one | Close my old account"
    assert ask("Who won the world cup?").startswith("No agent here")


def test_another_agent_is_told_what_was_said_before(ask, stack):
    ask(ORDER)
    told, own = ask("I want my money back").rsplit(" | ", 1)
    assert f"User: {ORDER[:-1]}" in told and own == "I want my money back"
    ((said,),) = stack.sql("SELECT said::json FROM runs_run ORDER BY id DESC LIMIT 1")
    assert said == [own]


def test_two_intents_of_one_agent_each_keep_their_thread(ask, stack, thread):
    ask(f"{ORDER} Also, close my old account")
    ask("Delete my account. Also, track order 77120")
    threads = """SELECT count(*), count(DISTINCT r.thread_id) FROM front_desk_child
        JOIN runs_run r ON r.id = run_id JOIN runs_run parent ON parent.id = routing_id
        WHERE parent.thread_id = %s GROUP BY intent"""
    assert stack.sql(threads, thread) == [(2, 1), (2, 1)]


@pytest.mark.parametrize(
    ("text", "sure", "answers", "wanted"),
    [
        ("yes, that one", True, {"a": "Done."}, ("a", True)),
        ("12 Elm Street, Leeds, by the big red door", True, {"a": ".", "b": "Where?"}, ("b", True)),
        ("5512", False, {"a": "Done.", "b": "Done."}, ("a", False)),
        ("Something is wrong with my last invoice", False, {"a": "Anything else?"}, (None, False)),
        ("yes", True, {}, (None, True)),
    ],
)
def test_a_reply_goes_to_whoever_asked_or_else_to_a_person(text, sure, answers, wanted):
    (clause,) = as_follow_up(text, [Clause(text, 0, len(text), sure=sure)], answers)
    assert (clause.intent, clause.sure) == wanted


def test_a_client_hears_of_a_childs_held_call_but_not_of_its_secret(client, thread, stack):
    stream = client.runs.stream(thread, "desk", input=say(REFUND))
    held = until(stream, is_review)[-1].data
    assert (held["name"], held["status"]) == ("pay", "pending")
    assert client.threads.get(thread)["reviews"] == [held]
    assert client.threads.get_state(thread)["reviews"] == [held]
    Runs(stack).reviewer.post(f"/api/v1/calls/{held['id']}/decision", json={"type": "approve"})
    rest = list(stream)
    assert [part.data["status"] for part in rest if is_review(part)] == ["approved"]
    assert "paid with" in str(rest) and "tulip" not in str([held, rest])


def words_in(parts):
    return [part.data[0]["content"] for part in parts if part.event == "messages"]


@pytest.mark.parametrize(
    "text", [ORDER, f"{ORDER} Also, I want my money back. Tell me who won the world cup", "Hi?"]
)
def test_the_streamed_words_add_up_to_the_reply(client, thread, ask, text):
    ask("Close my old account")
    modes = ["messages-tuple", "values"]
    parts = list(client.runs.stream(thread, "desk", input=say(text), stream_mode=modes))
    reply = [part.data for part in parts if part.event == "values"][-1]["messages"][-1]
    assert reply["type"] == "ai" and "".join(words_in(parts)) == reply["content"]
    assert {part.data[0]["id"] for part in parts if part.event == "messages"} == {reply["id"]}


def test_one_childs_words_arrive_while_another_waits_and_none_twice(client, thread, stack):
    sent = say(f"{ORDER} Also, {REFUND.lower()}")
    stream = client.runs.stream(thread, "desk", input=sent, stream_mode="messages-tuple")
    parts = until(stream, is_review)
    held = parts[-1].data["id"]
    while not "".join(words_in(parts)).endswith("5512\n\n"):
        parts.append(next(stream))
    assert len(words_in(parts)) > 4
    paused = "SELECT 1 FROM runs_run WHERE thread_id = %s AND status = 'waiting'"
    wait_for(lambda: stack.sql(paused, thread))
    assert "nace_children" not in str(client.threads.get_history(thread))
    Runs(stack).reviewer.post(f"/api/v1/calls/{held}/decision", json={"type": "approve"})
    parts += stream
    reply = client.threads.get(thread)["values"]["messages"][-1]["content"]
    assert "".join(words_in(parts)) == reply and "paid with" in reply
    assert "tulip" not in str(parts)


def test_a_turn_that_was_rolled_back_is_forgotten_by_its_agents_too(client, thread):
    until(client.runs.stream(thread, "desk", input=say(REFUND)), is_review)
    sent = say("I want my money back")
    done = client.runs.wait(thread, "desk", input=sent, multitask_strategy="rollback")
    assert done["messages"][-1]["content"] == "I want my money back"


def test_a_reply_starts_over_as_a_new_message_if_a_child_is_cut_off(client, thread, stack):
    sent = say("Close my old account. Also, track order 77121")
    options = {"stream_mode": "messages-tuple", "stream_resumable": True}
    stream = client.runs.stream(thread, "desk", input=sent, **options)
    parts = until(stream, lambda part: "Half" in "".join(words_in([part])))
    stream.close()
    stack.web.kill()
    (stack.folder / "go-on").touch()
    stack.sql("UPDATE runs_run SET lease_until = now() WHERE lease_until IS NOT NULL")
    stack.web.start()
    rest = list(
        client.runs.join_stream(thread, parts[0].data["run_id"], last_event_id=parts[-1].id)
    )
    (start,) = (place for place, part in enumerate(rest) if part.event == "metadata")
    reply = client.threads.get(thread)["values"]["messages"][-1]
    assert "".join(words_in(rest[start:])) == reply["content"]
    assert reply["content"].endswith("account\n\nHalf way there")
    ids = {part.data[0]["id"] for part in rest[start:] if part.event == "messages"}
    assert ids == {reply["id"]} and reply["id"] != parts[-1].data[0]["id"]


def test_a_reply_can_be_made_anew_and_a_write_that_it_repeats_asks(client, thread, stack, ask):
    assert ask("My delivery has not turned up") == "sent"
    before = client.threads.get_history(thread)[1]["checkpoint"]
    stream = client.runs.stream(thread, "desk", input=None, checkpoint=before)
    call = f"/api/v1/calls/{until(stream, is_review)[-1].data['id']}"
    reviewer = Runs(stack).reviewer
    assert "a fork or a rollback" in reviewer.get(call).json()["reason"]
    reviewer.post(f"{call}/decision", json={"type": "approve"})
    assert list(stream)[-2].data["messages"][-1]["content"] == "sent"


def test_a_wait_of_the_api_ends_at_a_childs_held_call(stack):
    runs = Runs(stack)
    run = runs.start("desk", REFUND)
    found = runs.developer.get(f"/api/v1/runs/{run}/wait").json()
    assert (found["status"], [call["name"] for call in found["calls"]]) == ("waiting", ["pay"])
    runs.developer.post(f"/api/v1/runs/{run}/cancel").raise_for_status()


def test_a_deleted_thread_takes_its_examples_and_its_childrens_state(client, thread, stack):
    learnt = "SELECT 1 FROM front_desk_example WHERE answered_by <> ''"
    kept = """SELECT thread_id FROM checkpoints UNION SELECT thread_id FROM streams_part
        UNION SELECT stream::text FROM streams_batch"""
    before, listed = set(stack.sql(kept)), client.threads.count()
    client.runs.wait(thread, "desk", input=say(UNCLEAR))
    answer = {"resume": {"1": "order_status"}}
    list(client.runs.stream(thread, "desk", command=answer, stream_mode="messages-tuple"))
    assert wait_for(lambda: stack.sql(learnt)) and client.threads.count() == listed
    client.threads.delete(thread)
    assert not stack.sql(learnt) and set(stack.sql(kept)) == before
