"""The real oograph package, which needs Python 3.13."""

from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.agents.runs import Runs
from tests.support.stack import Stack

pytestmark = pytest.mark.skipif(not find_spec("oograph"), reason="oograph needs Python 3.13")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    project = Path(__file__).parent / "oograph_project"
    with Stack(tmp_path_factory.mktemp("oograph"), agents_dir=project) as stack:
        assert "pay" in stack.run("agents", "sync", "--check").stdout
        yield Runs(stack)


@pytest.mark.parametrize("agent", ["on_class", "on_instance"])
def test_a_generation_method_is_gated_and_each_run_starts_afresh(runs, agent):
    for amount in (7, 8):
        run = runs.start(agent, {"order": "A-1"})
        assert runs.output(run, amount=amount) == {"text": f"paid [{amount}]", "requests_seen": 1}
        assert runs.statuses(run) == {"pay": "edited"}


def test_its_signature_is_the_input_schema(runs):
    assert list(runs.post("on_class", {"order": 1}).json()["fields"]) == ["input.order"]
