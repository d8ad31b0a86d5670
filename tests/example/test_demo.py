import pytest

from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import register
from nace_review.agents.launching import launch_of
from nace_review.agents.models import Agent
from nace_review.example import payments, prompts, shop
from nace_review.example.cleanup import CLEAN_UP
from nace_review.example.demo import prepare
from nace_review.example.stories import STORIES
from nace_review.runs.models import Run
from nace_review.sandbox.files import private_folder
from tests.agents.runs import Runs
from tests.support.stack import Stack

pytestmark = pytest.mark.django_db


def test_the_stories_are_started_once():
    prepare()
    prepare()
    requests = [[story.request] for story in (*STORIES, CLEAN_UP, *payments.STORIES)]
    requests += [[prompts.TWO_PARTS], [prompts.UNCLEAR]]
    assert [run.said for run in Run.objects.order_by("id")] == requests


def test_someone_elses_agent_of_the_same_name_is_left_alone():
    register("support", graph="support", acting_user=SYSTEM)
    prepare()
    assert not Run.objects.filter(agent__slug="support").exists()


def test_the_shop_of_an_earlier_release_moves_to_the_agents_private_folder(settings, tmp_path):
    settings.DATA_DIR = tmp_path / "data"
    settings.DATA_DIR.mkdir()
    (settings.DATA_DIR / shop.FILE).write_text("as it was")
    prepare()
    launch_of(Agent.objects.get(slug="support"))
    assert (private_folder("support") / shop.FILE).read_text() == "as it was"
    assert private_folder("support").stat().st_mode & 0o077 == 0


def test_the_demos_shell_lasts_across_two_approvals(tmp_path):
    with Stack(tmp_path, demo=True) as stack:
        runs = Runs(stack)
        run = runs.start("cleanup", CLEAN_UP.request)
        answer = runs.answer(run)
        assert [call["status"] for call in runs.calls(run)] == ["approved", "approved"]
    assert "monday.log" in answer and "orders.log" not in answer
