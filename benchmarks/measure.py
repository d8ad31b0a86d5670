"""Percentiles, and what a set of processes has used."""

from contextlib import suppress
from statistics import quantiles

import psutil

STORED = """
SELECT sum(pg_total_relation_size(oid)) FROM pg_class
WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace
"""


def spread(seconds):
    """p50 and p95, in milliseconds."""
    cuts = quantiles(seconds, n=20, method="inclusive")
    return {"p50": round(cuts[9] * 1000, 2), "p95": round(cuts[18] * 1000, 2)}


def cpu_seconds(pids):
    """Of these processes and their children, living or not."""
    total = 0.0
    for pid in pids:
        parent = psutil.Process(pid)
        for process in (parent, *parent.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
    return total


def megabytes(pid):
    """With its agents' processes, and without an embedded Postgres."""
    parent = psutil.Process(pid)
    counted = (each for each in parent.children(recursive=True) if each.name() != "postgres")
    return round(sum(each.memory_info().rss for each in (parent, *counted)) / 1e6, 1)
