"""The real product in both modes, shared by this folder's tests, with a stand-in for Drex."""

from pathlib import Path

import pytest

from gate.testing import StandInDrex, gate_answers
from tests.inbox.live.site import Site
from tests.support.stack import Stack

HARMLESS = {"read", "consult", "look_up_order", "look_up_customer", "read_ticket", "view_portal"}


def score(request):
    harmless = request["state"]["tool_call"]["name"] in HARMLESS
    return gate_answers() if harmless else gate_answers(0.62, 0.31, 0.88)


@pytest.fixture(scope="package")
def sites(tmp_path_factory):
    """Starts each mode when a test first asks for it."""
    started = {}

    def site_for(mode):
        if mode not in started:
            stack = Stack(
                tmp_path_factory.mktemp(mode),
                scaled=mode == "scaled",
                demo=True,
                agents_dir=Path(__file__).with_name("agents"),
                env={"NACE_BASE_URL": drex.url},
            )
            started[mode] = Site(stack.__enter__(), drex)
        return started[mode]

    with StandInDrex(score) as drex:
        yield site_for
        for each in started.values():
            each.stack.close()


@pytest.fixture
def site(sites, request):
    """Embedded, unless a test parametrizes it. Its inbox starts empty."""
    site = sites(getattr(request, "param", "embedded"))
    site.clear()
    yield site
    site.close_pages()
    assert site.faults == []
