import pytest
from django.test import Client


@pytest.fixture
def sign_in(make_user):
    def signed_in(name, *roles):
        client = Client()
        client.user = make_user(name, *roles)
        client.force_login(client.user)
        return client

    return signed_in


@pytest.fixture
def rita(sign_in):
    return sign_in("rita", "reviewer")
