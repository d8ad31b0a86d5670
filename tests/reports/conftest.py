import pytest

from tests.support.ledger import agent_with


@pytest.fixture
def shop(db):
    return agent_with()


@pytest.fixture
def olga(client, make_user):
    """A client that is signed in as an operator."""
    client.force_login(make_user("olga", "operator"))
    return client
