"""A long list stays in its process between runs, and each of its versions builds on another."""

from tests.agent_server.conftest import say, texts
from tests.support.programs import wait_for


def test_forks_differ_though_the_agent_seeds_random(client, thread):
    client.runs.wait(thread, "tally", input=say("one"))
    base = client.threads.get_state(thread)["checkpoint"]
    for word in ("two", "six"):
        client.runs.wait(thread, "tally", input=say(word), checkpoint=base)
        assert texts(client.threads.get_state(thread)["values"]) == ["one", "one", word, word]


def test_to_read_a_state_leaves_the_run_that_is_under_way_alone(client, thread, rita):
    def count():
        return client.threads.get_state(thread)["values"]["rows"][0]["count"]

    client.runs.wait(thread, "tally", input=say("one"))
    run = client.runs.create(thread, "tally", input=say("pay"))
    rita.card(thread)
    wait_for(lambda: count() == 2)
    rita.decide(thread)
    assert client.runs.join(thread, run["run_id"])["rows"][0]["count"] == 2
