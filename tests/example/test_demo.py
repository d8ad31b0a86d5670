import pytest

from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import register
from nace_review.example.demo import prepare
from nace_review.example.stories import STORIES
from nace_review.runs.models import Run

pytestmark = pytest.mark.django_db


def test_the_four_stories_are_started_once():
    prepare()
    prepare()
    assert [run.said for run in Run.objects.order_by("id")] == [[s.request] for s in STORIES]


def test_someone_elses_agent_of_the_same_name_is_left_alone():
    register("support", graph="support", acting_user=SYSTEM)
    prepare()
    assert not Run.objects.exists()
