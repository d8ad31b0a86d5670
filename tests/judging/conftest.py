import io

import pytest
from django.core.management import call_command

from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import ensure_outside_agent
from nace_review.ledger.judge import configured_judge
from tests.support.drex import SETTINGS
from tests.support.labelled import records, write_lines


@pytest.fixture(autouse=True)
def keyless(monkeypatch):
    for name in SETTINGS:
        monkeypatch.delenv(name, raising=False)
    configured_judge.cache_clear()
    yield
    configured_judge.cache_clear()


@pytest.fixture
def judge():
    def run(*args):
        out = io.StringIO()
        call_command("judge", *map(str, args), stdout=out)
        return out.getvalue()

    return run


@pytest.fixture
def calls_file(tmp_path):
    return write_lines(tmp_path / "calls.jsonl", records())


@pytest.fixture
def agent(db):
    return ensure_outside_agent("mailer", acting_user=SYSTEM)


@pytest.fixture
def operator(client, make_user):
    client.force_login(make_user("olga", "operator"))
    return client
