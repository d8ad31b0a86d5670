import gc

from gate.testing import tool_call
from nace_review.worker.attempt import Attempt
from tests.support.world import agent_graph


def test_a_worker_keeps_nothing_of_a_run_that_waits_or_has_ended(world, pay):
    runs = [world.start(agent_graph([tool_call("pay", amount=5)], [pay])) for _ in range(6)]
    for run in runs:
        run.card()
    for run in runs[:3]:
        run.approve()
        run.ends()
    ours = {run.row.id for run in runs}

    def forgotten():
        gc.collect()
        return not any(type(each) is Attempt and each.run.id in ours for each in gc.get_objects())

    runs[0].until(forgotten)
    assert [run.row.status for run in runs] == ["succeeded"] * 3 + ["waiting"] * 3
