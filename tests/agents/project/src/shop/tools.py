import os

from langchain_core.tools import tool

CURRENCY = os.environ["SHOP_CURRENCY"]


@tool
def pay(amount: int) -> str:
    """Pay an amount."""
    return f"paid {amount} {CURRENCY}"
