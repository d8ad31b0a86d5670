import pytest
from django.core.management import call_command
from langchain_core.tools import StructuredTool

from gate.drex.classifier import NaceClassifier
from gate.judges.judge import Judge
from gate.langchain import hook
from gate.testing import StandInDrex
from nace_review.worker.waiting import Stay
from tests.support.world import World


@pytest.fixture(scope="module")
def transactional_db(django_db_setup, django_db_blocker):
    """Emptied after each module, not each test, since the runner's threads are using it."""
    with django_db_blocker.unblock():
        yield
        call_command("flush", interactive=False, verbosity=0)


@pytest.fixture(scope="module")
def world(transactional_db):
    world = World()
    with pytest.MonkeyPatch.context() as patch:
        world.host_in_threads(patch)
        world.runner.start()
        yield world
        world.runner.stop()
        hook.set_default(None)


@pytest.fixture
def replaying(monkeypatch):
    """The worker is too full to keep a run that has nothing alive, so its step starts over."""
    monkeypatch.setattr(Stay, "has_room", lambda stay, alive: bool(alive))


@pytest.fixture
def drex(world):
    with StandInDrex() as drex:
        world.runner.judge = Judge(NaceClassifier(base_url=drex.url, timeout=2))
        yield drex
        world.runner.judge = None


@pytest.fixture
def paid():
    return []


@pytest.fixture(params=["sync", "async"])
def pay(request, paid):
    def pay(amount: int, currency: str = "EUR") -> str:
        paid.append(amount)
        return f"paid {amount} {currency}"

    async def apay(amount: int, currency: str = "EUR") -> str:
        return pay(amount, currency)

    body = {"func": pay} if request.param == "sync" else {"coroutine": apay}
    return StructuredTool.from_function(**body, name="pay", description="Pays money.")
