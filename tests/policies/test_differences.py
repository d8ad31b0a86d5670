from gate import Policy
from nace_review.policies.keys import differences, fingerprint, written


def test_defaults_that_are_written_out_and_read_back_are_no_change():
    rule = {"tool": "pay", "action": "ask", "escalate": {"after_seconds": 60, "to": ["leads"]}}
    policy = Policy(rules=[rule], budgets=[{"tool": "pay", "limit": 5, "per": "day"}])
    again = Policy(**written(policy))
    assert (differences(policy, again), fingerprint(again)) == ([], fingerprint(policy))
