import pytest

from tests.notifications.slack_stand_in import Slack
from tests.notifications.workspace import Workspace
from tests.support.receiver import Receiver


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def slack(settings):
    with Slack() as server:
        settings.SLACK_API_URL = server.url
        yield server


@pytest.fixture
def space(slack, make_user):
    return Workspace(slack, make_user)
