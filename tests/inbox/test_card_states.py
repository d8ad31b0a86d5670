import pytest

from gate.core.policy import Policy
from gate.core.verdict import Verdict
from nace_review.accounts.actor import SYSTEM
from nace_review.policies.actions import set_policy
from tests.inbox.rows import hold
from tests.inbox.test_desk_pages import words

pytestmark = pytest.mark.django_db


def card(client, call):
    return client.get(f"/calls/{call.id}/?part=card")


def highlighted(response):
    return 'btn-primary" id="approve"' in response.text


def ran(execution, text, **fields):
    return hold(status="approved", execution=execution, result={"text": text}, **fields)


@pytest.mark.parametrize(
    ("args", "notes", "expected"),
    [
        ({"memo": "<details>"}, [], True),
        ({"memo": "word " * 181}, [], True),
        ({"memo": "thanks"}, ["The request was cut."], False),
        ({"memo": "word " * 250}, [], False),
        ({"items": [{"memo": "line\n" * 20}]}, [], False),
        ({"items": [True] * 46}, [], False),
        (dict.fromkeys(map(str, range(101)), True), [], False),
    ],
)
def test_approve_is_highlighted_only_if_nothing_is_folded_or_unjudged(rita, args, notes, expected):
    call = hold(args=args, brief={"notes": notes}, verdict=Verdict(0.5, 0.1, 0.9).to_json())
    assert highlighted(card(rita, call)) == expected


@pytest.mark.parametrize("basis", ["unknown_outcome", "replay", "restored", "tool_changed"])
def test_a_card_that_the_ledger_raised_leads_with_a_warning(rita, basis):
    response = card(rita, hold(basis=basis))
    assert 'class="cautions"' in response.text
    assert not highlighted(response)
    assert "badge-bad" in rita.get("/?part=queue").text


@pytest.mark.parametrize("basis", ["unknown_outcome", "replay", "tool_changed"])
@pytest.mark.parametrize(
    ("execution", "result", "warning"),
    [
        ("failed", "504 from <proxy>", "can fail after it has done its work"),
        ("succeeded", "Paid <once>", "may do the same thing twice"),
    ],
)
def test_a_repeat_shows_how_the_earlier_call_ended(rita, basis, execution, result, warning):
    earlier = ran(execution, result)
    between = hold(run=earlier.run, basis="unknown_outcome", status="cancelled", follows=earlier)
    for follows in (earlier, between):
        text = words(card(rita, hold(run=earlier.run, basis=basis, follows=follows)))
        assert result.replace("<", "&lt;").replace(">", "&gt;") in text
        assert warning in text
        assert "same arguments as this call" in text
        assert "cut off" not in text
        assert "nobody knows" not in text


def test_a_repeat_shows_what_differs_and_masks_the_earlier_call(rita):
    earlier = ran("failed", "Bad code swordfish", args={"code": "swordfish", "id": "first"})
    call = hold(args={"code": "x", "id": "b"}, run=earlier.run, basis="replay", follows=earlier)
    set_policy(call.agent, Policy(secret=("pay.code",)), acting_user=SYSTEM)
    page = card(rita, call).text
    assert '<del class="diff-del">&quot;first&quot;' in page
    assert "swordfish" not in page


def test_a_changed_tool_shows_both_descriptions(rita):
    earlier = hold(status="cancelled", brief={"description": "Refund euros."})
    changed = {"basis": "tool_changed", "reason": "Its description changed.", "follows": earlier}
    call = hold(run=earlier.run, brief={"description": "Refund dollars."}, **changed)
    text = words(card(rita, call))
    for part in ("held because its description changed.", "Refund euros.", "Refund dollars."):
        assert part in text


def test_calls_that_nobody_approved_or_rejected_say_what_became_of_them(rita):
    responded = hold(status="responded", decided_by="sam", message="Tuesday suits.")
    text = words(card(rita, responded))
    assert "Responded by sam. Answered in the tool’s place Tuesday suits." in text

    text = words(card(rita, hold(status="ungated", basis="ungated", ruling="", execution="failed")))
    assert "billing ran pay with amount 5 to ann@example.com, outside the gate." in text
    assert "Nobody was asked. It ran and failed" in text

    invalid = hold(status="blocked", basis="invalid", ruling="block", reason="It has no amount.")
    text = words(card(rita, invalid))
    assert "blocked because it has no amount." in text
    assert "Sent back to the model as invalid. It did not run" in text
