"""What an earlier release stored opens, whole, in this one."""

import pytest

from tests.releases.freeze import CHAT, HERE, answers, approve, chat, release_stack, rest


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_its_database_migrates_and_its_waiting_runs_resume(release, tmp_path):
    stack = release_stack(tmp_path)
    with stack.postgres.in_use():
        stack.run("restore", HERE / f"{release}.dump")
    with stack:
        api = stack.client("today", "reviewer", "operator", "developer")
        (call,) = api.get("/api/v1/calls?status=pending").json()["items"]
        replies = approve(api, call)["output"]["messages"][2:4]
        assert [reply["content"] for reply in replies] == [
            "Paid first. " + "é\0" * 5000,
            "Paid second. ",
        ]
        assert (tmp_path / "payments").read_text() == "second 0\n"

        (question,) = api.get("/api/v1/interrupts?status=pending").json()["items"]
        api.post(f"/api/v1/interrupts/{question['id']}/answer", json={"value": "Yes."})
        assert rest(api, question["run"])["output"]["messages"][2]["content"] == "Yes."
        stack.run("audit", "verify")

        if release != "0.1.0":
            expected = [f"I see {count}." for count in range(1, 18, 2)]
            last = api.get("/api/v1/runs", params={"thread_id": CHAT}).json()["items"][0]
            assert answers(rest(api, last["id"])["output"]) == expected[:-1]
            assert chat(api) == expected
