"""What `serve --demo` sets up."""

from django.db import transaction

from gate.core.policy import Budget, Policy, Rule
from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import inspect, register
from nace_review.agents.models import AgentKind
from nace_review.db import in_background
from nace_review.example import front_desk
from nace_review.example.prompts import BY_AGENT
from nace_review.policies.actions import set_policy
from nace_review.runs.actions import start_run

NAMES = {"support": "Support agent", "cleanup": "Cleanup agent", "payments": "Payments agent"}
POLICIES = {
    # Else `cd` might pass unasked, and the shell would have only one wait to outlast.
    "cleanup": Policy(rules=(Rule(tool="shell", action="ask"),)),
    "payments": Policy(
        rules=(
            Rule(tool="refund", action="allow", when="args.amount <= 50"),
            Rule(tool="refund", action="ask", when="args.amount > 1000", approvers=2),
        ),
        budgets=(
            Budget(tool="refund", sum="args.amount", limit=200, per="day", by="args.customer"),
        ),
    ),
}


@transaction.atomic
def prepare() -> None:
    """Registers the example's agents and queues their runs, unless that was done before."""
    ours = []
    for slug, requests in BY_AGENT.items():
        fields = {"kind": AgentKind.EXAMPLE, "graph": slug, "name": NAMES[slug]}
        agent = register(slug, acting_user=SYSTEM, **fields)
        # The slug may belong to someone's own agent, which must not be sent these requests.
        if agent.kind != AgentKind.EXAMPLE:
            continue
        ours.append(agent)
        if agent.enabled and not agent.runs.exists():
            if slug in POLICIES:
                set_policy(agent, POLICIES[slug], acting_user=SYSTEM)
                agent.refresh_from_db()
            for request in requests:
                start_run(agent, request, acting_user=SYSTEM)
    if desk := front_desk.prepare({agent.slug: agent for agent in ours}):
        ours.append(desk)
    if new := [agent for agent in ours if not agent.version]:
        transaction.on_commit(lambda: in_background(inspect, new))  # no run needs to wait for it
