import pytest
from django.core.management import call_command
from langchain_core.tools import StructuredTool

from gate.drex.classifier import NaceClassifier
from gate.judges.judge import Judge
from gate.testing import StandInDrex
from nace_review.worker import attempt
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
        patch.setattr(attempt, "open_graph", world.open_graph)
        world.runner.start()
        yield world
        world.runner.stop()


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
