from tests.chaos.storm import Storm, breaches


def test_a_short_storm_breaks_no_promise(tmp_path):
    quick = {"NACE_REVIEW_LEASE_SECONDS": 4}
    result = Storm(tmp_path, runs=48, faults=7, seed=1, env=quick).blow()
    assert breaches(result) == {}, result
    assert result["executions"] > 48
    assert result["audit_intact"]
