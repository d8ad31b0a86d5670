from __future__ import annotations

from pydantic import BaseModel

from shop.tools import pay


class Receipt(BaseModel):
    text: str
    earlier: int = 0


def refund(amount: int, note: str = "") -> Receipt:
    return Receipt(text=pay.invoke({"amount": amount}) + note)


def owed(amount: int) -> int | None:
    return amount if amount >= 0 else None


class Clerk:
    def __init__(self):
        self.done = []

    async def refund(self, amount: int) -> Receipt:
        self.done.append(await pay.ainvoke({"amount": amount}))
        return Receipt(text=self.done[-1], earlier=len(self.done) - 1)
