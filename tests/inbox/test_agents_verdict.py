from tests.inbox import rows


def test_a_card_shows_the_verdict_of_the_agents_own_middleware_as_the_agents(client, make_user):
    client.force_login(make_user("rita", "reviewer"))
    verdict = {"risk": 0.43, "p_destructive": "<b>none</b>", "p_matches_request": 7}
    asked = rows.ask({"type": "nace_tool_approval", "verdict": verdict}, kind="nace")
    call = rows.hold(run=asked.run, interrupt=asked)
    shown = client.get(f"/calls/{call.id}/").text.partition("The agent’s own verdict")[2]
    scores = shown.partition("</dl>")[0]
    assert "0.43" in scores and scores.count("<dt>") == 1
    assert "own verdict" not in client.get(f"/calls/{rows.hold().id}/").text
