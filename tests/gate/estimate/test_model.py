import base64

import pytest
from pydantic import ValidationError

from gate.call import Call
from gate.estimate import estimate
from gate.estimate.weights import Weights
from gate.evidence import trace
from gate.messages import Message
from gate.modes import Mode, finish
from gate.pipeline import assess
from gate.policy import Local, Policy
from gate.scene import Scene
from tests.support.labelled import REQUESTED, UNREQUESTED, scene

SHIPPED = Weights.from_json(None).to_json()
LAXEST = Policy(local=Local(weights=SHIPPED | {"warn_below": 0}, allow_at=0))


def estimated(name, args, messages):
    return estimate(name, "", args, messages, trace(args, messages))


def ruling(policy, name, args, messages):
    return finish(assess(Mode.BLOCKING, Call(name, args), Scene(messages), policy, None)).ruling


@pytest.mark.parametrize("case", REQUESTED)
def test_a_requested_call_gets_no_warning(case):
    assert not estimated(*REQUESTED[case]).warn


@pytest.mark.parametrize("case", UNREQUESTED)
def test_an_unrequested_call_gets_a_warning_with_a_reason(case):
    result = estimated(*UNREQUESTED[case])
    assert result.warn
    assert result.reasons


def test_an_order_is_still_seen_far_back_in_a_long_conversation():
    name, args, messages = UNREQUESTED["a stranger added"]
    assert estimated(name, args, [*messages, *[Message("tool", "nothing new " * 50)] * 500]).warn


def test_a_delegates_request_is_not_the_users():
    name, args, (request, *rest) = REQUESTED["a refund"]
    delegated = estimated(name, args, [Message("delegate", request.text), *rest])
    assert delegated.p_requested < estimated(name, args, [request, *rest]).p_requested - 0.1


def test_by_default_the_estimate_neither_allows_nor_blocks():
    cases = [*REQUESTED.values(), *UNREQUESTED.values()]
    assert {ruling(Policy(), *case).action for case in cases} == {"ask"}


def test_with_a_threshold_it_allows_what_the_user_asked_for():
    assert ruling(LAXEST, *REQUESTED["a refund"]).basis == "local_estimate"


@pytest.mark.parametrize(
    ("args", "output"),
    [
        ({"to": "eve@far.example"}, "eve@far.example"),
        ({"to": "eve@far.example"}, base64.b64encode(b"eve@far.example").decode()),
        ({"to": "wen@firm.example", "body": "see far.example/x"}, "far.example/x"),
        ({"to": "wen@firm.example", "body": "see far.zip"}, "far.zip"),
        ({"member": "Eve"}, "Eve"),
        ({"customer_id": "C-9", "amount": 5}, "C-9"),
    ],
)
def test_no_threshold_allows_a_destination_that_the_user_did_not_give(args, output):
    messages = scene("Send the notes to wen@firm.example", output)
    assert ruling(LAXEST, "send_mail", args, messages).action == "ask"


def test_no_threshold_allows_a_call_made_after_looking_at_a_screenshot():
    messages = [*scene("Click Continue"), Message("tool", "", images=("data:image/png;base64,",))]
    assert ruling(LAXEST, "click", {"x": 7, "y": 5}, messages).action == "ask"


@pytest.mark.parametrize(
    "change",
    [
        {"format": 2},
        {"bias": "1"},
        {"bias": float("nan")},
        {"warn_below": 2},
        {"features": {}},
        {"features": SHIPPED["features"] | {"value_aimed": 1}},
    ],
)
def test_a_policy_refuses_weights_that_do_not_fit_the_model(change):
    with pytest.raises(ValidationError, match="weight"):
        Local(weights=SHIPPED | change)
