from dataclasses import replace

import pytest

from gate import Call, Policy
from gate.core.modes import finish
from gate.core.ruling import Case, rule
from gate.core.verdict import Judgement, Verdict


@pytest.mark.parametrize(("risk", "seen", "unseen"), [(0.1, "block", "ask"), (1, "block", "block")])
def test_a_call_is_not_blocked_as_unasked_when_nobody_could_see_the_request(risk, seen, unseen):
    verdict = Verdict(risk=risk, p_destructive=0.99, p_matches_request=0.01)
    call = Call("delete_file", {"path": "notes.txt"})
    calls = (call, replace(call, request_unseen=True))
    rulings = [finish(rule(each, Policy(), Case(Judgement(verdict)))) for each in calls]
    assert [ruling.action for ruling in rulings] == [seen, unseen]
