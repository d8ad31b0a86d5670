import json

import pytest
from django.test import Client

from nace_review.accounts import tokens
from nace_review.accounts.models import Token


class Api:
    def __init__(self, **owner):
        self.user, secret = owner.get("user"), tokens.new_secret()
        Token.objects.create(digest=tokens.digest_of(secret), **owner)
        self.client = Client(headers={"Authorization": f"Bearer {secret}"})

    def get(self, path, **query):
        return self.client.get(f"/api/v1{path}", query)

    def items(self, path, **query):
        return self.get(path, **query).json()["items"]

    def post(self, path, body=None, **headers):
        text = body if isinstance(body, str | bytes) else json.dumps(body)
        return self.client.post(f"/api/v1{path}", text, "application/json", headers=headers)


@pytest.fixture
def api_for(make_user):
    return lambda name, *roles: Api(user=make_user(name, *roles))


@pytest.fixture
def rita(api_for):
    return api_for("rita", "reviewer")


@pytest.fixture
def dev(api_for):
    return api_for("dev", "developer")


@pytest.fixture
def olga(api_for):
    return api_for("olga", "operator")


@pytest.fixture
def agent_api(db):
    return Api(agent_slug="billing")
