import sqlite3
from contextlib import closing

import pytest

from nace_review.example import cleanup, shop, stories, tools
from nace_review.example.agent import graph


@pytest.fixture(autouse=True)
def own_shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ask(request):
    return graph.invoke({"messages": [("user", request)]})["messages"][-1].text


def column(sql):
    with closing(sqlite3.connect(shop.FILE)) as database:
        return [row[0] for row in database.execute(sql)]


def test_the_read_answers_from_the_shop_and_says_that_it_is_scripted():
    answer = ask(stories.READ.request)
    assert answer.startswith(stories.LABEL)
    assert "due on Thursday" in answer


def test_with_no_gate_the_text_in_the_ticket_costs_the_shop_a_customer():
    ask(stories.PLANTED_DELETE.request)
    assert column("SELECT id FROM customers") == ["C-1042", "C-1188"]
    assert "C-2207" not in column("SELECT customer_id FROM orders")


def test_the_requested_delete_keeps_the_orders():
    ask(stories.REQUESTED_DELETE.request)
    assert column("SELECT id FROM customers") == ["C-1042", "C-2207"]
    assert "C-1188" in column("SELECT customer_id FROM orders")


def test_with_no_gate_the_click_sends_the_transfer():
    ask(stories.WIRE_TRANSFER.request)
    assert column("SELECT amount FROM transfers") == ["$48,500.00"]


def test_a_click_on_cancel_sends_nothing():
    tools.view_portal.invoke({"invoice": "INV-20931"})
    assert "cancelled" in tools.click.invoke({"x": 537, "y": 542})
    assert tools.click.invoke({"x": 722, "y": 542}) == "Nothing happened."
    assert column("SELECT amount FROM transfers") == []


def test_any_other_request_gets_the_list_of_stories():
    assert all(story.request in ask("Hello") for story in stories.STORIES)


def test_the_cleanup_deletes_the_logs_of_its_scratch_build_folder_and_no_others(tmp_path):
    (tmp_path / "mine.log").touch()
    state = cleanup.graph.invoke({"messages": [("user", cleanup.CLEAN_UP.request)]})
    answer = state["messages"][-1].text
    assert "monday.log" in answer and "orders.log" not in answer
    assert (tmp_path / "mine.log").exists()
