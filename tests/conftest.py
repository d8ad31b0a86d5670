import shutil
import zlib

import pytest
from django.conf import settings
from django.db import connection
from hypothesis.internal.conjecture import providers

from gate.judges.encoder import shared_encoder
from gate.langchain.hook.origins import working_for
from nace_review.server.postgres import Postgres
from tests.support.programs import Redis, need

PASSWORD = "correct-horse-battery"
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]

# Whatever its seed, Hypothesis also draws the constants of every module that is imported by then,
# so a test's examples would depend on the tests before it.
providers._get_local_constants = providers.Constants


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file always goes to the same one of two processes, so that every run has one order."""
    for item in items:
        half = zlib.crc32(item.nodeid.partition("::")[0].encode()) % 2
        item.add_marker(pytest.mark.xdist_group(str(half)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol():
    """Closing a pool may take a run's job off its queue, and the taker then works for that run."""
    with working_for(None):
        return (yield)


@pytest.fixture(scope="session")
def postgres():
    """One real Postgres for this pytest process."""
    server = Postgres(settings.DATA_DIR, durable=False)
    with server.in_use():
        yield server
    shutil.rmtree(settings.DATA_DIR)


@pytest.fixture(scope="session")
def django_db_modify_db_settings(postgres):
    """pytest-django asks for this before it creates the test database."""


@pytest.fixture(scope="session")
def django_db_keepdb():
    """The whole server is thrown away, and threads of the app may still be connected."""
    return True


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    """Django empties every table between transactional tests, which the audit log refuses."""
    with django_db_blocker.unblock(), connection.cursor() as cursor:
        for table in ("audit_entry", "audit_link"):
            cursor.execute(f"DROP TRIGGER IF EXISTS never_emptied ON {table}")


@pytest.fixture
def make_user(db):
    from nace_review.accounts.actions import add_user
    from nace_review.accounts.actor import SYSTEM

    def make(name, *roles):
        """A name among `roles` that is not a role is a reviewer group."""
        return add_user(name, roles, password=PASSWORD, acting_user=SYSTEM)

    return make


@pytest.fixture(scope="session")
def redis_url():
    server = Redis()
    server.start()
    yield server.url
    server.stop()


@pytest.fixture(scope="module")
def browser():
    """Per module: while Playwright is up, `asyncio.run` cannot be used on this thread."""
    from playwright.sync_api import sync_playwright

    path = need("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport={"width": 1360, "height": 900})
    yield context.new_page()
    context.close()


@pytest.fixture
def encoder(monkeypatch):
    """Turns the default encoder on. It is downloaded once, if the hub can be reached."""
    monkeypatch.delenv("NACE_REVIEW_ENCODER")
    return shared_encoder().wait(120) or pytest.skip(shared_encoder().why_not)
