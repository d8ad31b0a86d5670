from contextlib import ExitStack
from pathlib import Path

import pytest
from langgraph_sdk import get_sync_client
from langgraph_sdk.errors import APIStatusError

from tests.support.stack import Stack

ORIGIN = "https://chat.example"
POLICIES = """
agents:
  shop:
    rules:
      - {tool: refund, action: allow, when: '"vip" in end_user.permissions'}
"""


@pytest.fixture(scope="package")
def stack(tmp_path_factory):
    folder, projects = tmp_path_factory.mktemp("end_users"), Path(__file__).parent / "projects"
    with Stack(folder, agents_dir=projects, env={"NACE_REVIEW_CORS_ORIGINS": ORIGIN}) as stack:
        yield stack


@pytest.fixture
def sdk(stack):
    """The real SDK, as an end user or with one of our tokens."""
    with ExitStack() as clients:

        def make(name=None, token=None, **headers):
            headers |= {"Authorization": f"Bearer {name}"} if name else {}
            client = get_sync_client(url=f"{stack.url}/langgraph", api_key=token, headers=headers)
            return clients.enter_context(client)

        yield make


def refusal(call, *args, **options):
    with pytest.raises(APIStatusError) as refused:
        call(*args, **options)
    return refused.value.status_code
