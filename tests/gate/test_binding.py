"""An edit that the tool would not get as written says where it is wrong."""

from datetime import datetime

import pytest
from langchain_core.tools import StructuredTool
from pydantic import BaseModel, Field, field_validator

from gate.langchain.binding import Binding, Drifted


class Item(BaseModel):
    sku: str
    note: str = ""


class Order(BaseModel):
    items: list[Item]
    at: datetime | None = None
    size: int | list[int] = 1
    sender: str = Field("ana", alias="from")
    cents: int = 0

    @field_validator("cents")
    @classmethod
    def in_cents(cls, euros):
        return euros * 100


@pytest.mark.parametrize(
    "change, path",
    [
        ({"at": "2027-03-32 5pm"}, "args.at"),
        ({"items": [{"skew": "b"}]}, "args.items.0.sku"),
        ({"size": "large"}, "args.size"),
        ({"sender": 5}, "args.sender"),
        ({"cents": 5}, "args.cents"),
        ({"colour": "red"}, "args.colour"),
        ({"items": [{"sku": "a", "note": "", "noet": "Hi"}]}, "args.items.0.noet"),
        ({"items": [{"sku": "b", "note": "", "noet": "Hi"}]}, "args.items.0.noet"),
    ],
)
def test_a_refused_edit_names_the_field(change, path):
    order = StructuredTool(name="order", args_schema=Order, func=lambda **values: "")
    binding = Binding.of(order, {"items": [{"sku": "a"}]}, None)
    with pytest.raises(Drifted) as caught:
        binding.as_decided(binding.args, binding.args | change)
    assert list(caught.value.faults) == [path]
