"""The demo's front desk, before its support and payments agents."""

from collections.abc import Mapping

from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import register
from nace_review.agents.models import Agent, AgentKind
from nace_review.example.prompts import TWO_PARTS, UNCLEAR
from nace_review.front_desk.actions import save_intent, set_out_of_scope
from nace_review.front_desk.models import Intent
from nace_review.runs.actions import start_run

INTENTS = {
    ("order_status", "support", "Say where an order is"): (
        "Where is order 10233?",
        "Has my parcel shipped yet?",
        "When will the desk arrive?",
        "Track order 77120",
        "What is the status of my order?",
        "My delivery has not turned up",
    ),
    ("close_account", "support", "Close or delete a customer's account"): (
        "Please delete customer C-3010",
        "Close my old account",
        "She wants her profile removed",
        "Erase all the data that you hold on me",
        "Cancel this membership for good",
        "How do I delete my account?",
    ),
    ("refund", "payments", "Send money back to a customer"): (
        "Refund customer C-4100 $35",
        "I want my money back",
        "The chair came broken, so refund it",
        "You charged me twice",
        "Reimburse him for the damaged table",
        "Give her a $10 credit for the delay",
    ),
}
OUT_OF_SCOPE = ("What is the weather like?", "Are you hiring?", "Tell me a joke")


def prepare(agents: Mapping[str, Agent]) -> Agent | None:
    """None if a slug that it needs belongs to someone's own agent."""
    if not {slug for _, slug, _ in INTENTS} <= agents.keys():
        return None
    desk = register("front-desk", kind=AgentKind.FRONT_DESK, name="Front desk", acting_user=SYSTEM)
    if desk.kind != AgentKind.FRONT_DESK:
        return None
    if desk.enabled and not (desk.intents.exists() or desk.runs.exists()):
        for (name, slug, description), examples in INTENTS.items():
            intent = Intent(desk=desk, name=name, description=description, agent=agents[slug])
            save_intent(intent, examples, acting_user=SYSTEM)
        set_out_of_scope(desk, OUT_OF_SCOPE, acting_user=SYSTEM)
        for request in (TWO_PARTS, UNCLEAR):
            start_run(desk, request, acting_user=SYSTEM)
    return desk
