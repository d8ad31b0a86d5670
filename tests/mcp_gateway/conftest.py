import json
from contextlib import ExitStack
from uuid import uuid4

import pytest

from tests.mcp_gateway.clients import (
    BANK,
    SECRETS,
    TOOLS,
    Connected,
    make_agent,
    over_http,
    serving,
    wrapped,
)
from tests.support.programs import wait_for
from tests.support.stack import Stack

RULES = [{"tool": "*", "action": "allow", "when": "!has(args.amount) || args.amount < 10"}]
READS = ["read_text_file", "browser_navigate", "browser_snapshot", "browser_take_screenshot"]


@pytest.fixture(scope="package")
def stack(tmp_path_factory):
    """`wrapped` and `real` are outside agents. `fronted` has one HTTP server, and `both` two."""
    folder = tmp_path_factory.mktemp("gateway")
    (folder / "effects").touch()
    policies = {slug: {"rules": RULES} for slug in ("wrapped", "fronted", "both")}
    policies["real"] = {"read_only": READS}
    (folder / "nace-policy.yaml").write_text(json.dumps({"agents": policies}))
    with ExitStack() as running:
        env = {"EFFECTS": folder / "effects", "NACE_REVIEW_LOG_LEVEL": "debug", **SECRETS}
        stack = running.enter_context(Stack(folder, env=env))
        first = running.enter_context(serving(BANK, stack.env))
        second = running.enter_context(serving(BANK, stack.env | {"BANK": "shop"}))
        stack.bank = bank = {"url": first, "secret": "BANK_KEY", "tools": TOOLS}
        shop = {"url": second, "secret": "BANK_KEY", "tools": ["whoami", "confirm"]}
        stack.tokens = {slug: stack.agent_token(slug) for slug in ("wrapped", "real")}
        stack.tokens["fronted"] = make_agent(stack, "fronted", bank)
        stack.tokens["both"] = make_agent(stack, "both", bank | {"tools": ["pay"]}, shop)
        stack.run("policy", "apply")
        stack.api = stack.client("rita", "reviewer", "operator")
        yield stack


def connect(stack, slug, **options):
    if slug == "wrapped":
        return Connected(wrapped(stack, slug, stack.tokens[slug]), **options)
    return Connected(over_http(f"{stack.url}/mcp/{slug}", stack.tokens[slug]), **options)


class Payee:
    """One for each test, so that it sees only its own calls."""

    def __init__(self, stack):
        self.stack, self.name = stack, uuid4().hex

    def args(self, amount):
        return {"to": self.name, "amount": amount}

    def paid(self):
        effects = map(json.loads, (self.stack.folder / "effects").read_text().splitlines())
        return [amount for to, amount in effects if to == self.name]

    def release(self):
        (self.stack.folder / self.name).touch()

    def calls(self):
        found = self.stack.api.get("/api/v1/calls?order=newest").json()["items"]
        return [call for call in reversed(found) if self.name in json.dumps(call["args"])]

    def record(self):
        return [f"{call['status']} {call['execution']}" for call in self.calls()]

    def card(self):
        (card,) = wait_for(
            lambda: [c for c in self.calls() if c["status"] == "pending"], timeout=30
        )
        return card

    def decide(self, kind="approve", card=None, **more):
        path = f"/api/v1/calls/{(card or self.card())['id']}/decision"
        return self.stack.api.post(path, json={"type": kind, **more})

    def ends_as(self, *record):
        wait_for(lambda: self.record() == list(record), timeout=30, what=f"the record {record}")


@pytest.fixture
def payee(stack):
    return Payee(stack)
