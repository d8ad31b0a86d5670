"""With no encoder a desk is never sure, so each request here is routed by its user's answer."""

import pytest

from tests.agent_server.conftest import is_review, say, until
from tests.end_users.conftest import refusal
from tests.support.programs import wait_for

DESKS = """
from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import register
from nace_review.agents.models import Agent
from nace_review.front_desk.models import Intent

for slug, agents in {"desk": ["shop"], "mixed": ["shop", "notes"]}.items():
    desk = register(slug, kind="front_desk", acting_user=SYSTEM)
    for agent in Agent.objects.filter(project__in=agents):
        Intent.objects.create(desk=desk, name=agent.slug, agent=agent)
"""
TO_SHOP = {"resume": {"1": "shop"}}


@pytest.fixture(scope="module", autouse=True)
def desks(stack):
    stack.run("shell", "-c", DESKS)
    own = {"Authorization": "Bearer ann"}
    wait_for(lambda: stack.client().get("/langgraph/assistants/desk", headers=own).is_success)
    yield
    stack.sql("UPDATE agents_agent SET removed = true WHERE kind = 'front_desk'")


def asked(client, text, assistant="desk", **options):
    thread = client.threads.create()["thread_id"]
    assert client.runs.wait(thread, assistant, input=say(text), **options)["__interrupt__"]
    return thread


def reply(client, assistant="desk", **options):
    thread = asked(client, "hello", assistant, **options)
    done = client.runs.wait(thread, assistant, command=TO_SHOP, **options)
    return done["messages"][-1]["content"]


def test_a_child_sees_the_end_user_and_what_the_handlers_set_for_its_agent(sdk, stack):
    assert reply(sdk("member")) == "gold member of blue"
    assert reply(sdk("dana"), config={"configurable": {"tier": "gold "}}) == "dana of blue"
    assert not stack.sql("SELECT 1 FROM front_desk_example")


def test_a_handler_that_refuses_an_agent_does_so_by_any_name_and_behind_a_desk(sdk):
    visitor = sdk("visitor")
    for name in ("shop", visitor.assistants.get("shop")["assistant_id"]):
        assert refusal(visitor.runs.create, None, name, input=say("hello")) == 403
    made = visitor.assistants.create("desk")["assistant_id"]
    for name in ("desk", visitor.assistants.get("desk")["assistant_id"], made):
        assert reply(visitor, name).endswith("not started. The shop is for members.")


def test_a_child_has_the_metadata_and_settings_of_a_run_that_was_started_directly(sdk):
    client, config = sdk("dana"), {"configurable": {"size": 9}}
    direct = client.runs.wait(None, "shop", input=say("labels"), config=config)["messages"][-1]
    thread = asked(client, "labels", config=config)
    routed = client.runs.wait(thread, "desk", command=TO_SHOP)["messages"][-1]
    assert routed["content"] == direct["content"]
    assert routed["content"].startswith("['dana', 'shop', ") and routed["content"].endswith(" 9]")


def test_a_desk_is_no_way_round_a_handlers_filter_or_its_rewriting_of_a_message(sdk):
    client = sdk("unpaid")
    thread = client.threads.create()["thread_id"]
    assert refusal(client.runs.create, thread, "shop", input=say("hello")) == 404
    assert reply(client).endswith("not started. Its agent can't use this thread.")
    paid = client.threads.create(metadata={"paid": True})["thread_id"]
    client.runs.wait(paid, "desk", input=say("hello"))
    assert "unpaid of blue" in str(client.runs.wait(paid, "desk", command=TO_SHOP))
    assert "not started. The project rewrites" in reply(sdk("rude"))


def test_a_childs_call_is_ruled_on_as_that_end_users(sdk, stack):
    client = sdk("erin")
    thread = asked(client, "refund")
    held = until(client.runs.stream(thread, "desk", command=TO_SHOP), is_review)[-1].data
    assert "end user erin" in stack.session("rita", "reviewer").get(f"/calls/{held['id']}/").text
    ((child,),) = stack.sql(
        "SELECT thread_id FROM runs_run r JOIN ledger_call c ON run_id = r.id WHERE c.id = %s",
        held["id"],
    )
    assert refusal(sdk("dana").threads.get, thread) == refusal(client.threads.get, child) == 404
    client.threads.delete(thread)


def test_a_desk_is_a_projects_only_if_all_its_agents_are(sdk, stack):
    staff = sdk(token=stack.token("dev", "developer"))
    assert refusal(staff.runs.create, None, "desk", input=say("hello")) == 403
    assert refusal(sdk("dana").runs.create, None, "mixed", input=say("hello")) == 403
    assert staff.assistants.get("mixed")["graph_id"] == "mixed"
