"""What the cashiers of the other frameworks share. It has no LangChain in it."""

import json
import os
from typing import Annotated

from pydantic import AfterValidator

Cents = Annotated[int, AfterValidator(lambda amount: amount * 100)]
SCHEMA = {
    "type": "object",
    "properties": {"to": {"type": "string"}, "amount": {"type": "integer"}},
    "required": ["to", "amount"],
}


def pay(to: str, amount: int) -> str:
    """Pays."""
    with open(os.environ["EFFECTS"], "a") as effects:
        print(json.dumps([to, amount]), file=effects)
    return "Paid."


def cents(to: str, amount: Cents) -> str:
    """Pays."""
    return pay(to, amount)
