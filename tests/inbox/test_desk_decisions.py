import html
import json
import re

import pytest

from gate.core.interrupts import InterruptKind, answer_schema
from gate.core.policy import Policy, Rule
from gate.core.values import canonical
from nace_review.accounts.actor import SYSTEM
from nace_review.agents.models import Agent
from nace_review.policies.actions import set_policy
from tests.inbox.rows import ask, hold, waiting_run

pytestmark = pytest.mark.django_db


def post(client, row, action, **data):
    response = client.post(f"/{row._meta.model_name}s/{row.id}/{action}/", data)
    row.refresh_from_db()
    return response


def draft_of(response):
    return html.unescape(re.search(r'name="draft" value="([^"]*)"', response.text)[1])


def test_whoever_comes_second_is_told_who_decided(rita, sign_in):
    call = hold()
    assert rita.get(f"/calls/{call.id}/decide/").status_code == 405
    assert post(rita, call, "decide", type="maybe").status_code == 422
    assert post(rita, call, "decide", type="reject", message="No.\r\nNever.").status_code == 204
    late = post(sign_in("sam", "reviewer"), call, "decide", type="approve")
    assert (late.status_code, late.text) == (409, "rita has already rejected this call.")
    assert (call.status, call.message) == ("rejected", "No.\nNever.")


def test_an_operator_may_look_but_not_decide(sign_in):
    olga, call = sign_in("olga", "operator"), hold()
    assert post(olga, call, "decide", type="approve").status_code == 403
    assert post(olga, call, "edit").status_code == 403
    assert olga.post("/calls/reject/", {"id": call.id}).status_code == 403
    assert post(olga, ask(), "answer", **{"arg-value": "x"}).status_code == 403


def test_whoever_started_a_run_may_be_kept_from_approving_it(rita):
    call = hold(run=waiting_run(starter=rita.user))
    Agent.objects.update(forbid_self_approval=True)
    assert "someone else must approve it" in rita.get(f"/calls/{call.id}/").text
    assert post(rita, call, "decide", type="approve").status_code == 403
    assert post(rita, call, "decide", type="reject").status_code == 204


def test_several_can_be_rejected_at_once_but_never_approved(rita):
    calls = [hold(), hold(), hold(status="approved", decided_by="sam")]
    response = rita.post("/calls/reject/", {"id": [c.id for c in calls], "type": "approve"})
    assert response.text == "Rejected 2 calls. Left 1 as found. sam has already approved this call."
    for call in calls:
        call.refresh_from_db()
    assert [call.status for call in calls] == ["rejected", "rejected", "approved"]
    assert rita.post("/calls/reject/", {"id": "nonsense"}).status_code == 422


def test_an_edit_goes_by_form_json_and_diff_and_changes_nothing_else(rita):
    kept = {"big": 2**70, "rows": 1.0, "raw": None, "odd": "a\r\n\x00\ud800\u202e"}
    call = hold(args={"to": "ann", "amount": 5, **kept})
    as_json = post(rita, call, "edit", step="json", **{"arg-amount": "7"})
    typed = draft_of(as_json).replace("ann", "bo")
    review = post(rita, call, "edit", draft=draft_of(as_json), mode="json", **{"arg-value": typed})
    assert re.findall(r"<ins[^>]*>(.*?)</ins>", review.text) == ["&quot;bo&quot;", "7"]
    assert call.status == "pending"
    assert post(rita, call, "decide", type="edit", draft=draft_of(review)).status_code == 204
    assert canonical(call.edited_args) == canonical({"to": "bo", "amount": 7, **kept})


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"arg-amount": "5000"}, r'id="id_arg-amount_error"><li>This must be at most 1000'),
        ({"arg-amount": "lots"}, r'id="id_arg-amount_error"><li>Enter a number'),
        ({"arg-amount": "600"}, "These arguments are blocked"),
        ({}, "Nothing is changed yet"),
    ],
)
def test_a_bad_edit_is_explained_before_the_diff(rita, change, fault):
    call = hold()
    rule = Rule(tool="pay", action="block", when="args.amount > 500")
    set_policy(call.agent, Policy(rules=(rule,)), acting_user=SYSTEM)
    response = post(rita, call, "edit", **change)
    assert response.status_code == 422
    assert fault in response.text


ITEM = {"type": "object", "properties": {"sku": {"type": "string"}}, "required": ["sku"]}
ORDER = {"schema": {"properties": {"items": {"type": "array", "items": ITEM}}}}


def test_items_can_be_removed_from_a_list_of_objects_and_added_to_it(rita):
    call = hold(args={"items": [{"sku": "a"}, {"sku": "b"}]}, brief=ORDER)
    form = rita.get(f"/calls/{call.id}/edit/")
    for label, items in [
        ("Remove items[0]", [{"sku": "b"}]),
        ("Remove items[0]", []),
        ("Add to items", [{}]),
    ]:
        step = re.search(rf'value="([^"]+)">{re.escape(label)}<', form.text)[1]
        form = post(rita, call, "edit", draft=draft_of(form), step=step)
        assert json.loads(draft_of(form)) == {"items": items}
    assert post(rita, call, "edit", draft=draft_of(form)).status_code == 422
    name = re.search(r'name="([^"]+)"[^>]* data-focus', form.text)[1]
    review = post(rita, call, "edit", draft=draft_of(form), **{name: "c"})
    post(rita, call, "decide", type="edit", draft=draft_of(review))
    assert call.edited_args == {"items": [{"sku": "c"}]}


def test_items_with_masked_secrets_keep_their_places(rita):
    call = hold(args={"items": [{"sku": "a"}, {"sku": "b"}]}, brief=ORDER, secret=["pay.*.sku"])
    assert "resize-" not in rita.get(f"/calls/{call.id}/edit/").text
    assert len(json.loads(draft_of(post(rita, call, "edit", step="resize-0")))["items"]) == 2


def test_a_masked_number_survives_an_edit_of_something_else(rita):
    call = hold(secret=["pay.amount"], args={"to": "ann", "amount": 987})
    review = post(rita, call, "edit", **{"arg-to": "bo"})
    post(rita, call, "decide", type="edit", draft=draft_of(review))
    assert call.edited_args == {"to": "bo", "amount": 987}


ELICITATION = {
    "requests": [
        {
            "key": "who",
            "message": "Your name?",
            "requested_schema": {"properties": {"name": {"type": "string"}}, "required": ["name"]},
        }
    ]
}
ASKS_NAME = answer_schema(InterruptKind.ELICITATION, ELICITATION, None)
ACTION, NAME = "arg-responses.who.action", "arg-responses.who.content.name"
INBOX = [{"description": "Any thoughts?"}]


@pytest.mark.parametrize(
    ("kind", "value", "schema", "sent", "answer"),
    [
        ("question", "Why?", None, {"arg-value": "42"}, "42"),
        ("question", "Why?", None, {"arg-value": "42", "mode": "json"}, 42),
        ("question", "Sure?", {"type": "boolean"}, {"arg-value": "false"}, False),
        ("breakpoint", None, None, {}, None),
        (
            "inbox",
            INBOX,
            answer_schema(InterruptKind.INBOX, INBOX, None),
            {"arg-value": "Fine."},
            [{"type": "response", "args": "Fine."}],
        ),
        (
            "elicitation",
            ELICITATION,
            ASKS_NAME,
            {ACTION: '"accept"', NAME: "Ann"},
            {"responses": {"who": {"action": "accept", "content": {"name": "Ann"}}}},
        ),
        (
            "elicitation",
            ELICITATION,
            ASKS_NAME,
            {ACTION: '"decline"', NAME: "Ann"},
            {"responses": {"who": {"action": "decline"}}},
        ),
    ],
)
def test_each_kind_of_question_is_answered_in_its_own_shape(
    rita, kind, value, schema, sent, answer
):
    question = ask(value, schema, kind=kind)
    assert f"/interrupts/{question.id}/answer/" in rita.get("/").text
    assert post(rita, question, "answer", **sent).status_code == 204
    assert (question.status, question.answer) == ("answered", answer)
    assert post(rita, question, "answer", **sent).status_code == 409


def test_a_servers_request_is_put_in_its_own_words_and_a_missing_field_is_named(rita):
    question = ask(ELICITATION, ASKS_NAME, kind="elicitation")
    assert "Reply to “Your name?”" in rita.get(f"/interrupts/{question.id}/").text
    for action, wrong in (('"accept"', NAME), ("", ACTION)):
        response = post(rita, question, "answer", **{ACTION: action, NAME: ""})
        assert list(response.context["form"].errors) == [wrong]


def test_an_answer_that_breaks_the_schema_is_not_sent(rita):
    question = ask(schema={"properties": {"seats": {"type": "integer", "minimum": 1}}})
    assert "id_arg-seats_error" in post(rita, question, "answer", **{"arg-seats": "0"}).text
    assert post(rita, ask(), "answer", **{"arg-value": ""}).status_code == 422
    assert post(rita, ask(), "answer", step="json", **{"arg-value": ""}).status_code == 200
    assert question.status == "pending"


def test_an_edit_that_came_back_opens_with_its_draft_and_faults(rita):
    edit, faults = {"to": "bo", "amount": 7}, {"args.amount": "Not <7>.", "args": "Think again."}
    call = hold(returned={"by": "sam", "args": edit, "message": "Too low.", "faults": faults})
    for path in ("", "edit/"):
        form = rita.get(f"/calls/{call.id}/{path}")
        assert (form.status_code, json.loads(draft_of(form))) == (200, edit)
        assert 'id="id_arg-amount_error"><li>Not &lt;7&gt;.' in form.text
        assert "Think again." in form.text
    review = post(rita, call, "edit", draft=draft_of(form), **{"arg-amount": "8"})
    assert "Too low.</textarea>" in review.text
    assert post(rita, call, "decide", type="edit", draft=draft_of(review)).status_code == 204
    assert (call.edited_args, call.returned) == ({"to": "bo", "amount": 8}, None)


def test_an_answer_that_came_back_keeps_its_draft_and_its_secret(rita):
    members = {"count": {"type": "integer"}, "pin": {"type": "string", "writeOnly": True}}
    question = ask(schema={"type": "object", "properties": members})
    question.answer, question.error = (
        {"count": 3, "pin": "open-sesame"},
        "value.count: Even, please.",
    )
    question.save()
    card = rita.get(f"/interrupts/{question.id}/")
    assert 'id="id_arg-count_error"><li>Even, please.' in card.text
    assert "open-sesame" not in card.text
    sent = post(rita, question, "answer", draft=draft_of(card), **{"arg-count": "4"})
    assert (sent.status_code, question.error) == (204, "")
    assert question.answer == {"count": 4, "pin": "open-sesame"}


def test_a_card_that_takes_only_a_response_offers_nothing_else(rita):
    call = hold(choices=["respond"])
    card = rita.get(f"/calls/{call.id}/").text
    assert re.findall(r'data-starts="(\w+)"', card) == ["respond"]
    assert rita.post("/calls/reject/", {"id": call.id}).text.startswith("Rejected 0 calls.")
    assert post(rita, call, "decide", type="respond", message="Blue.").status_code == 204
    assert "Responded by rita." in rita.get(f"/calls/{call.id}/").text


def test_a_notice_from_agent_inbox_can_be_ignored(rita):
    value = [{"action_request": {"action": "FYI", "args": {}}, "config": {"allow_ignore": True}}]
    notice = ask(value, answer_schema(InterruptKind.INBOX, value, None), kind=InterruptKind.INBOX)
    card = rita.get(f"/interrupts/{notice.id}/").text
    assert ('value="ignore"' in card, "Send answer" in card) == (True, False)
    assert post(rita, notice, "answer", step="ignore").status_code == 204
    assert notice.answer == [{"type": "ignore", "args": None}]


def test_the_headline_of_an_edited_call_has_the_new_value(rita):
    call = hold()
    post(rita, call, "decide", type="edit", draft='{"to": "ann@example.com", "amount": 3}')
    headline = re.search(r'id="headline".*?</h2>', rita.get(f"/calls/{call.id}/").text, re.S)[0]
    assert ">3<" in headline and ">5<" not in headline and "as edited" in headline


@pytest.mark.parametrize("required", [["guests"], []])
def test_a_list_of_objects_in_a_question_grows_by_a_button(rita, required):
    guests = {"type": "array", "items": {"properties": {"name": {"type": "string"}}}}
    schema = {"type": "object", "properties": {"guests": guests}, "required": required}
    question = ask("Who comes?", schema=schema)
    page = rita.get(f"/interrupts/{question.id}/").text
    assert "Add to guests" in page and "A JSON list" not in page
    grown = post(rita, question, "answer", step="resize-0")
    assert question.status == "pending"
    name = re.search(r'<textarea name="([^"]+)"', grown.text)[1]
    post(rita, question, "answer", draft=draft_of(grown), **{name: "Ann"})
    assert question.answer == {"guests": [{"name": "Ann"}]}
