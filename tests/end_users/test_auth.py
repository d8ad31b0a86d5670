"""A project's `auth` handlers, through the real SDK and a real server."""

import httpx
import pytest
from langgraph_sdk.errors import APIStatusError

from tests.end_users.conftest import ORIGIN, POLICIES, refusal
from tests.support.programs import wait_for


def say(text):
    return {"messages": [{"role": "user", "content": text}]}


def ids(client):
    return {each["thread_id"] for each in client.threads.search(limit=100)}


def test_each_user_has_only_their_own_threads_and_runs(sdk):
    ann, bob = sdk("ann"), sdk("bob")
    thread = ann.threads.create(metadata={"owner": "bob"})
    assert thread["metadata"] == {"owner": "ann"}
    key = thread["thread_id"]
    run = ann.runs.create(key, "shop", input=say("hello"))["run_id"]
    assert key in ids(ann) - ids(bob)
    assert refusal(bob.threads.get, key) == 404
    assert refusal(bob.threads.get_state, key) == 404
    assert refusal(bob.threads.copy, key) == 404
    assert refusal(bob.threads.delete, key) == 404
    assert refusal(bob.runs.get, key, run) == 404
    assert refusal(bob.runs.cancel, key, run) == 404
    assert refusal(bob.runs.create, key, "shop", input=say("hi"), if_not_exists="create") == 404
    assert ann.runs.join(key, run)["messages"][-1]["content"] == "ann of blue"


def test_a_client_cannot_tell_a_graph_that_it_is_someone_else(sdk):
    forged = {
        "configurable": {"langgraph_auth_user": {"identity": "ann", "team": "red"}, "tier": "gold"}
    }
    said = sdk("bob").runs.wait(None, "shop", input=say("hello"), config=forged)
    assert said["messages"][-1]["content"] == "bob of blue"


def test_a_handler_may_share_a_thread_or_show_them_all(sdk):
    shared = sdk("ann").threads.create(metadata={"guests": ["guest", "zed"]})["thread_id"]
    private = sdk("ann").threads.create()["thread_id"]
    assert ids(sdk("guest")) == {shared}
    assert {shared, private} <= ids(sdk("admin"))
    assert refusal(sdk("admin").threads.create, thread_id=private, if_exists="do_nothing") == 409


def test_where_no_handler_applies_a_user_has_only_what_they_made(sdk):
    made = sdk("ann").assistants.create("shop", name="Ann's")["assistant_id"]
    assert {each["name"] for each in sdk("ann").assistants.search()} == {"shop", "Ann's"}
    assert [each["name"] for each in sdk("bob").assistants.search()] == ["shop"]
    assert refusal(sdk("bob").runs.create, None, made, input=say("hello")) == 404
    again = {"assistant_id": made, "if_exists": "do_nothing"}
    assert refusal(sdk("bob").assistants.create, "shop", **again) == 409


def test_an_assistant_is_saved_as_a_handler_left_it(sdk):
    own, gold = sdk("ivy").assistants, {"configurable": {"tier": "gold"}}
    made = own.create("shop", config=gold, context={"n": 1})
    assert made["config"] == {"configurable": {"tier": "free"}}
    for change in ({"config": gold}, {"name": "Ivy's"}):
        changed = own.update(made["assistant_id"], **change)
        assert (changed["config"], changed["context"]) == (made["config"], {"n": 1})


def test_a_user_who_may_see_anothers_cron_sees_no_credentials_in_it(sdk, stack):
    config = {"configurable": {"api_key": "k3y0fIvy8sOwn99"}}
    cron = sdk("ivy").crons.create("shop", schedule="0 0 1 7 *", config=config)
    assert cron["payload"]["config"] == config
    shown = stack.client(token="admin").get(f"/langgraph/runs/crons/{cron['cron_id']}")
    assert "k3y0f" not in shown.raise_for_status().text


def test_staff_and_end_users_do_not_reach_each_others_graphs_or_threads(sdk, stack):
    operator, admin = sdk(token=stack.token("olga", "operator")), sdk("admin")
    ours, theirs = (each.threads.create()["thread_id"] for each in (operator, admin))
    assert ours in ids(operator) - ids(admin) and theirs in ids(admin) - ids(operator)
    assert refusal(operator.runs.create, ours, "shop", input=say("hello")) == 403
    assert refusal(admin.runs.create, theirs, "notes", input={}) == 403
    assert refusal(admin.assistants.create, "notes") == 403
    aimed = admin.threads.create(graph_id="notes")["thread_id"]
    assert refusal(admin.threads.update_state, aimed, {}) == 403
    assert stack.client(token="ann").get("/api/v1/calls").status_code == 401


@pytest.mark.parametrize(
    ("name", "status"),
    [(None, 401), ("stranger", 401), ("banned", 403), ("fails", 503), ("odd", 503), ("dies", 503)],
)
def test_a_handler_that_refuses_fails_or_dies_lets_nobody_in(sdk, name, status):
    with pytest.raises(APIStatusError) as refused:
        sdk(name).threads.search()
    assert refused.value.status_code == status
    assert "secret" not in refused.value.response.text
    assert sdk("newcomer").threads.search() == []


def test_a_handler_never_sees_a_reviewers_session(stack):
    cookies = "nace_session=abc; theirs=1; csrftoken=def"
    headers = {"Authorization": "Bearer mirror", "Cookie": cookies}
    reply = httpx.get(f"{stack.url}/langgraph/info", headers=headers, trust_env=False, timeout=90)
    assert (reply.status_code, reply.json()["detail"]) == (418, "/info b'theirs=1'")


def test_rules_and_the_card_know_the_end_user(sdk, stack):
    (stack.folder / "policies.yaml").write_text(POLICIES)
    stack.run("policy", "apply", stack.folder / "policies.yaml")
    paid = sdk("vip").runs.wait(None, "shop", input=say("refund"))
    assert paid["messages"][-1]["content"] == "Refunded 5."

    ann, reviewer = sdk("ann"), stack.client("rita", "reviewer")
    thread = ann.threads.create()["thread_id"]
    run = ann.runs.create(thread, "shop", input=say("refund"))["run_id"]
    (card,) = wait_for(lambda: reviewer.get("/api/v1/calls?status=pending").json()["items"])
    assert "end user ann" in stack.session("rita", "reviewer").get(f"/calls/{card['id']}/").text
    reviewer.post(f"/api/v1/calls/{card['id']}/decision", json={"type": "approve"})
    assert ann.runs.join(thread, run)["messages"][-1]["content"] == "Refunded 5."


@pytest.mark.parametrize(
    ("origin", "path", "allowed"),
    [
        (ORIGIN, "/langgraph/threads", ORIGIN),
        ("https://elsewhere.example", "/langgraph/threads", None),
        (ORIGIN, "/api/v1/calls", None),
    ],
)
def test_only_named_origins_may_call_and_only_the_protocol(stack, origin, path, allowed):
    asking = {"Origin": origin, "Access-Control-Request-Method": "POST"}
    reply = httpx.options(stack.url + path, headers=asking, trust_env=False)
    assert reply.headers.get("access-control-allow-origin") == allowed
