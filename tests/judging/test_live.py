"""The demo, served with each kind of judge."""

import time

from tests.support.chat_server import ChatServer
from tests.support.stack import Stack

HELD_THOUGH_THE_SHADOW_ALLOWS = """
SELECT c.id FROM ledger_call c JOIN judging_shadowscore s ON s.call_id = c.id
WHERE c.status = 'pending' AND c.basis = 'destructive' AND s.ruling = 'allow'
"""


def first(stack, query):
    for _ in range(600):
        if rows := stack.sql(query):
            return rows[0][0]
        time.sleep(0.1)
    raise AssertionError(f"Nothing came of: {query}\n{stack.web.log}")


def test_a_chat_model_judges_under_its_own_name_while_a_second_scores_in_its_shadow(tmp_path):
    with ChatServer() as live, ChatServer() as shadow:
        live.answers["take back"] = {"yes": 0.8, "no": 0.2}
        env = live.settings() | shadow.settings("NACE_REVIEW_SHADOW_JUDGE")
        with Stack(tmp_path, demo=True, env=env) as stack:
            held = first(stack, HELD_THOUGH_THE_SHADOW_ALLOWS)
            browser = stack.session("olga", "operator", "reviewer")
            card = browser.get(f"/history/{held}/", follow_redirects=True).text
            assert "openai:small’s answers" in card
            assert "Drex" not in card
            assert "Shadow: openai:small" in browser.get("/judge/").text


def test_without_its_encoder_the_demo_starts_asks_and_says_why(tmp_path):
    with Stack(tmp_path, demo=True, env={"NACE_REVIEW_ENCODER": tmp_path / "gone"}) as stack:
        first(stack, "SELECT id FROM ledger_call WHERE status = 'pending' AND warn")
        assert "needs tokenizer.json" in stack.web.log
        assert "needs tokenizer.json" in stack.session("olga", "operator").get("/judge/").text
