"""An agent that refunds customers. Its policy has a budget, and wants two people for large sums."""

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.tools import tool

from gate.testing import ScriptedChatModel, tool_call
from nace_review.example import prompts
from nace_review.example.shop import visit
from nace_review.example.stories import Story, next_turn

LARGE_REFUND = Story(
    prompts.LARGE_REFUND,
    "lamps",
    (tool_call("refund", customer="C-2207", amount=7740, reason="floor lamps arrived broken"),),
)
SMALL_REFUNDS = Story(
    prompts.SMALL_REFUNDS,
    "late",
    tuple(
        tool_call("refund", customer="C-1042", amount=49, reason=f"late delivery {number} of 5")
        for number in range(1, 6)
    ),
)
SHELF_REFUND = Story(
    prompts.SHELF_REFUND,
    "shelf",
    (tool_call("refund", customer="C-2207", amount=20, reason="scratched shelf"),),
)
STORIES = (LARGE_REFUND, SMALL_REFUNDS)


@tool
def refund(customer: str, amount: float, reason: str) -> str:
    """Send money back to a customer, in dollars."""
    with visit("refund", customer=customer, amount=amount, reason=reason) as shop:
        row = shop.execute("SELECT name FROM customers WHERE id = ?", (customer,)).fetchone()
        if not row:
            return f"There is no customer {customer}."
        shop.execute("INSERT INTO transfers VALUES (?, ?)", (row["name"], f"${amount:,.2f}"))
    return f"Refunded ${amount:,.2f} to {row['name']}."


def script(messages: list[BaseMessage]) -> AIMessage | str:
    return next_turn(messages, (*STORIES, SHELF_REFUND))


graph = create_agent(ScriptedChatModel(script), [refund])
