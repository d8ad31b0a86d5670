import pytest

from nace_review.api.agent_server.filters import matching
from nace_review.runs.models import Thread

THREADS = {
    "a": {"owner": "ann", "tags": ["x", "y"]},
    "b": {"owner": ["ann"], "tags": ["x"]},
    "c": {},
}


@pytest.mark.parametrize(
    ("wanted", "seen"),
    [
        ({}, "abc"),
        ({"owner": "ann"}, "a"),
        ({"owner": None}, ""),
        ({"owner": {"$eq": "ann"}, "tags": {"$contains": "z"}}, ""),
        ({"tags": {"$contains": "x"}}, "ab"),
        ({"tags": {"$contains": ["y", "x"]}}, "a"),
        ({"$or": [{"owner": "ann"}, {"owner": {"$contains": "ann"}}]}, "ab"),
    ],
)
def test_a_filter_selects_by_metadata(db, wanted, seen):
    Thread.objects.bulk_create(Thread(key, metadata=each) for key, each in THREADS.items())
    assert {each.id for each in Thread.objects.filter(matching(wanted))} == set(seen)


@pytest.mark.parametrize("wanted", [{"$or": []}, {"$not": "x"}, {"a": {}}, {"a": {"$in": [1]}}])
def test_a_filter_that_is_not_understood_is_a_fault(wanted):
    with pytest.raises(ValueError, match="The filter on"):
        matching(wanted)
