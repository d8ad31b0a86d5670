import pytest

from nace_review.agents.admin import facts
from nace_review.agents.models import Agent, AgentKind


@pytest.mark.parametrize("kind", [AgentKind.GRAPH, AgentKind.OUTSIDE])
def test_the_page_of_an_agent_that_runs_here_says_what_is_not_confined(
    client, make_user, monkeypatch, kind
):
    monkeypatch.setattr(facts, "weaknesses", lambda: ["An agent can use Redis."])
    client.force_login(make_user("dana", "developer"))
    agent = Agent.objects.create(slug="payer", name="Payer", kind=kind)
    page = client.get(f"/admin/agents/agent/{agent.pk}/change/")
    assert page.status_code == 200
    assert ("An agent can use Redis." in page.text) == (kind == AgentKind.GRAPH)
