import sys

import pytest

from gate import Policy
from gate.core.call import Call
from nace_review.ledger.call_history import CallHistory, Row
from nace_review.ledger.precedents import RunPrecedents
from nace_review.runs.leases import Lease
from nace_review.runs.models import Run


def lines_to_look_up_a_call(earlier, amount_of):
    """After a replay has met so many earlier calls of the same step."""
    made = [
        Call("pay", {"amount": amount_of(n)}, key=str(n), step="work", counted=True)
        for n in range(earlier + 1)
    ]
    ran = {"name": "pay", "step": "work", "status": "allowed", "execution": "succeeded"}
    history = CallHistory(Row(key=call.key, likeness=call.likeness, **ran) for call in made[:-1])
    for call in made[:-1]:
        assert history.find(call.key)
    call, policy, lines = made[-1], Policy(), []
    precedents = RunPrecedents(history, Lease(Run(), policy, None))

    def trace(frame, event, arg):
        lines.append(event)
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        found = [
            history.find(call.key),
            history.card_for(call),
            history.replaces_earlier_call(call),
            precedents.refusal(call),
            precedents.approval(call),
            precedents.repeat(call, policy),
        ]
    finally:
        sys.settrace(before)
    assert not any(found)
    return len(lines)


@pytest.mark.parametrize("amount_of", [lambda n: n, lambda n: 5], ids=["distinct", "equal"])
def test_a_call_takes_no_more_work_for_the_calls_before_it(amount_of):
    assert lines_to_look_up_a_call(1000, amount_of) < 2 * lines_to_look_up_a_call(10, amount_of)
