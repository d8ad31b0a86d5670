import json

import pytest

from gate.core.messages import Message
from nace_review.inbox.markup import reading_of
from nace_review.inbox.word_diff import word_diff
from tests.inbox.rows import ask, hold
from tests.inbox.test_card_states import card, highlighted
from tests.inbox.test_desk_pages import words

pytestmark = pytest.mark.django_db
MARKUP = "<img src=x onerror=alert(1)>"


def test_an_edit_marks_the_changed_word_and_folds_only_what_is_unchanged(rita):
    same = "".join(f"line {number}\n" for number in range(60))
    args = {
        "file_path": "a.py",
        "old_string": f"{same}MAX = 500",
        "new_string": f"{same}MAX = 5000",
    }
    page = card(rita, hold("edit_file", args)).text
    in_sight = page.partition("58 unchanged lines")[2].partition("</details>")[2]
    assert '<del class="diff-del">MAX = <mark>500</mark></del>' in in_sight
    assert '<ins class="diff-add">MAX = <mark>5000</mark></ins>' in in_sight


def test_every_line_of_a_large_change_is_shown():
    before, after = ("\n".join(f"{word} {n}" for n in range(20_000)) for word in ("old", "new"))
    html = word_diff(before, after)
    assert html.count("<del") == html.count("<ins") == 20_000


def test_a_delete_dressed_as_a_query_has_a_warning_and_no_highlighted_approve(rita):
    sql = "WITH gone AS (DELETE FROM customers RETURNING id) SELECT count(*) FROM gone"
    response = card(rita, hold("run_query", {"query": sql}))
    assert "This DELETE has no WHERE" in words(response)
    assert not highlighted(response)


def test_a_statement_tells_the_table_that_it_changes_from_those_that_it_uses(rita):
    sql = "DELETE FROM customers WHERE id IN (SELECT customer FROM orders)"
    assert "Changes customers Also uses orders" in words(card(rita, hold("run", {"sql": sql})))


def test_a_written_file_is_highlighted_line_by_line_and_says_if_it_is_appended(rita):
    args = {"file_path": "a.py", "text": '"""<a>\nb"""\n'}
    page = card(rita, hold("write_file", args)).text
    assert page.count('<ins class="diff-add"><span class="tok-string">') == page.count("<ins") == 2
    added = words(card(rita, hold("write_file", args | {"append": True})))
    assert "added to the end" in added and "whole new file" not in added
    assert "file is empty" in words(card(rita, hold("write_file", args | {"text": ""})))


def test_a_mails_attachments_come_before_its_body(rita):
    mail = {"to": "a@a.com", "subject": "Pay", "body": "Dear Ann", "attachments": ["pay.pdf"]}
    assert "pay.pdf" in words(card(rita, hold("send", mail))).partition("Dear Ann")[0]


def test_an_html_mail_keeps_its_cells_and_items_apart():
    body = "<ul><li>Tea</li></ul><table><tr><td>12</td><td>500</td></tr></table>Bye"
    assert reading_of(body).split() == ["•", "Tea", "12", "500", "Bye"]


def test_a_click_leads_with_the_pages_own_label_and_rings_it(rita):
    element = {"ref": "e10", "said": "Save", "role": "button", "label": "Delete account"}
    seen = {"page": "https://shop.test/me", "elements": [element | {"box": [10, 20, 100, 40]}]}
    args = {"element": "Save", "target": "e10"}
    response = card(rita, hold("browser_click", args, brief={"seen": seen, "images": ["a" * 64]}))
    assert "The model describes another element." in words(response)
    assert "on the button “<bdi>Delete account" in response.text
    assert 'data-x="60" data-y="40"' in response.text


@pytest.mark.parametrize(
    ("name", "args", "part"),
    [
        ("run", {"command": f"ls; rm '{MARKUP}'", "cwd": MARKUP}, "Deletes"),
        ("query", {"sql": f'DROP TABLE "{MARKUP}"'}, "DROP"),
        ("edit", {"path": MARKUP, "edits": [{"oldText": MARKUP, "newText": "a"}]}, "The edit"),
        ("write_file", {"path": "a", "content": MARKUP}, "whole new file"),
        ("send", {"to": ["a@a.com"], "subject": MARKUP, "body": MARKUP}, "[picture from x]"),
        ("fetch", {"url": "https://a.com/", "method": "POST", "body": MARKUP}, "a.com"),
    ],
)
def test_each_kind_has_its_part_and_keeps_text_as_text(rita, name, args, part):
    response = card(rita, hold(name, args | {"extra": "also shown"}))
    assert part in words(response) and "also shown" in words(response)
    assert "<img src=x" not in response.text


def test_approve_is_not_highlighted_if_the_kinds_part_folds_something(rita):
    request = {"url": "https://a.com/", "method": "POST", "body": "word "}
    assert highlighted(card(rita, hold("fetch", request)))
    assert not highlighted(card(rita, hold("fetch", request | {"body": "word " * 500})))


def test_earlier_calls_show_their_main_argument_and_input_shows_as_fields(rita):
    first = hold("run", {"command": "git log -3"}, status="allowed")
    mail = Message("input", json.dumps({"author": "Ann"}), "input.mail")
    page = card(rita, hold(run=first.run, messages=[mail])).text
    assert "git log -3" in page and "<dt>author</dt>" in page


def test_an_agent_inbox_question_has_safe_markdown_and_ignore(rita):
    request = {
        "action_request": {"action": "Question", "args": {"content": "Which day?"}},
        "config": {"allow_ignore": True, "allow_respond": True},
        "description": f"**From**: ann\n\n{MARKUP} [here](javascript:a) ![](https://a.test/x)",
    }
    page = rita.get(f"/interrupts/{ask([request], kind='inbox').id}/?part=card").text
    assert "<strong>From</strong>" in page and "Which day?" in page and 'value="ignore"' in page
    assert "<img" not in page and 'href="javascript' not in page and "allow_respond" not in page
