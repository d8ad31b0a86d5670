import pytest
from django.db import OperationalError

from nace_review import periodic


def schedule_of(monkeypatch, **jobs):
    monkeypatch.setattr(periodic, "JOBS", dict.fromkeys(jobs, periodic.ONCE))
    monkeypatch.setattr(periodic, "import_string", lambda path: jobs[path.rpartition(".")[2]])
    return periodic.Schedule()


def test_a_job_rests_only_once_it_has_no_more_to_do(monkeypatch):
    more = ["never asked", False, True, True]
    schedule = schedule_of(monkeypatch, work=more.pop)
    for _ in range(5):
        schedule.tick()
    assert more == ["never asked"]


def test_a_job_that_fails_is_tried_again_and_holds_up_no_other(monkeypatch, caplog):
    done = []
    schedule = schedule_of(monkeypatch, broken=[].pop, well=lambda: done.append("well"))
    schedule.tick(), schedule.tick()
    assert done == ["well"] and caplog.messages == ["The periodic job broken failed"] * 2


def test_the_runner_hears_that_the_database_is_away(monkeypatch):
    def away():
        raise OperationalError

    with pytest.raises(OperationalError):
        schedule_of(monkeypatch, away=away).tick()
