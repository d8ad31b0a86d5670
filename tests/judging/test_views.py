import pytest

from gate.core.policy import Policy
from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import ensure_outside_agent, register
from nace_review.agents.models import AgentKind
from nace_review.audit.models import AuditEntry
from nace_review.judging.models import Candidate
from nace_review.policies.actions import set_policy


@pytest.fixture
def candidate(judge, agent, calls_file, tmp_path):
    judge("train", calls_file, "--agent", "mailer", "--output", tmp_path / "out.json")
    return Candidate.objects.get()


def apply(client, candidate, slug="mailer"):
    return client.post(f"/judge/{candidate.pk}/apply/", {"agent": slug}, follow=True)


def test_an_operator_sees_the_comparison_and_its_uncertainty(operator, candidate):
    assert candidate.comparison.headline in operator.get("/judge/").text
    page = operator.get(f"/judge/{candidate.pk}/").text
    assert "100% fewer asks; 0 of" in page
    assert "may be as high as" in page
    assert operator.get(f"/judge/{candidate.pk}/artifact.json").json() == candidate.artifact


def test_applying_makes_one_policy_version_and_keeps_the_rest(operator, candidate, agent):
    set_policy(agent, Policy(deadline_seconds=60), acting_user=SYSTEM)
    assert "olga applied this" in apply(operator, candidate).text
    assert "already applied" in apply(operator, candidate).text
    agent.refresh_from_db()
    assert (agent.policy.number, agent.policy.author) == (3, "olga")
    assert agent.live_policy == Policy(deadline_seconds=60, **candidate.result["policy"])
    assert AuditEntry.objects.filter(kind="candidate.applied").count() == 1


def test_a_candidate_that_was_rolled_back_says_so_and_can_be_applied_again(
    operator, candidate, agent
):
    apply(operator, candidate)
    assert ">applied<" in operator.get("/judge/").text
    agent.refresh_from_db()
    set_policy(agent, Policy(), acting_user=SYSTEM)
    assert ">rolled back<" in operator.get("/judge/").text
    assert "applied this" not in operator.get(f"/judge/{candidate.pk}/").text
    assert "olga applied this" in apply(operator, candidate).text


def test_a_comparison_with_an_older_policy_cannot_be_applied(operator, candidate, agent):
    set_policy(agent, Policy(read_only=("read_page",)), acting_user=SYSTEM)
    assert "out of date" in operator.get("/judge/").text
    assert "measured against" in apply(operator, candidate).text
    assert agent.versions.count() == 2


def test_a_candidate_goes_only_to_its_own_agent(operator, candidate):
    other = ensure_outside_agent("other", acting_user=SYSTEM)
    apply(operator, candidate, "other")
    assert other.versions.count() == 1
    assert apply(operator, candidate, "\0").status_code == 404


def test_only_operators_get_in_and_only_a_post_applies(client, make_user, candidate, agent):
    pages = ["/judge/", f"/judge/{candidate.pk}/", f"/judge/{candidate.pk}/artifact.json"]
    assert {client.get(page).status_code for page in pages} == {302}
    client.force_login(make_user("rita", "reviewer", "developer"))
    assert {client.get(page).status_code for page in pages} == {403}
    assert apply(client, candidate).status_code == 403
    assert client.get(f"/judge/{candidate.pk}/apply/").status_code == 405
    assert agent.versions.count() == 1


def test_a_front_desk_has_no_scorecard_since_it_calls_no_tool(operator, agent):
    register("desk", kind=AgentKind.FRONT_DESK, acting_user=SYSTEM)
    assert [each["agent"] for each in operator.get("/judge/").context["agents"]] == [agent]
