import sys
import threading

import pytest

from nace_review.pool import WarmPool


def test_as_many_jobs_run_at_once_as_there_are_threads_and_the_rest_wait_their_turn():
    pool, together = WarmPool(3, "test"), threading.Barrier(3)

    def job(number):
        together.wait(30)
        return number, threading.get_ident()

    numbers, threads = zip(*pool.map(job, range(30)), strict=True)
    assert numbers == tuple(range(30))
    assert len(set(threads)) == 3


def test_a_job_that_fails_or_is_cancelled_costs_no_thread():
    pool, go, ran = WarmPool(1, "test"), threading.Event(), []
    pool.submit(go.wait, 30)
    cancelled, failed = pool.submit(ran.append, 1), pool.submit(sys.exit, 3)
    assert cancelled.cancel()
    go.set()
    with pytest.raises(SystemExit):
        failed.result(30)
    pool.submit(ran.append, 2).result(30)
    assert ran == [2]


def test_a_pool_knows_its_own_threads():
    pool, other = WarmPool(1, "test"), WarmPool(1, "other")
    assert pool.submit(lambda: (pool.runs_this_thread, other.runs_this_thread)).result() == (1, 0)
    assert not pool.runs_this_thread
