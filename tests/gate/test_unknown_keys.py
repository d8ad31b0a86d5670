import copy
import random
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field

from gate.schemas.unknown_keys import unknown_keys


class Card(BaseModel):
    kind: Literal["card"]
    number: str = ""


class Bank(BaseModel):
    kind: Literal["bank"]
    iban: str = ""


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")
    name: str = ""


class Item(BaseModel):
    sku: str
    quantity: int = 1
    parts: list["Item"] | None = None


class Order(BaseModel):
    items: list[Item]
    by_shop: dict[str, Item] = {}
    pair: tuple[Item, Card] | None = None
    paid_by: Annotated[Card | Bank, Field(discriminator="kind")] | None = None
    notes: dict[str, Any] = {}
    more: Open | None = None


SCHEMA = Order.model_json_schema()


def objects_in(value, path):
    if isinstance(value, dict):
        yield path, value
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from objects_in(item, f"{path}.{key}")


@pytest.mark.parametrize("seed", range(10))
def test_a_key_is_unknown_exactly_where_pydantic_would_drop_it(seed):
    chance = random.Random(seed)

    def item(depth=0):
        parts = [item(depth + 1) for _ in range(chance.randrange(3 - depth))]
        return {"sku": "a", "parts": parts or None}

    order = {
        "items": [item(), item()],
        "by_shop": {"north": item()},
        "pair": [item(), {"kind": "card"}],
        "paid_by": {"kind": chance.choice(["card", "bank"])},
        "notes": {"any": {"thing": 1}},
        "more": {},
    }
    assert unknown_keys(SCHEMA, order, "args") == {}
    for place in range(len(list(objects_in(order, "args")))):
        edited, key = copy.deepcopy(order), chance.choice(["iban", "number", "skuu"])
        path, target = list(objects_in(edited, "args"))[place]
        target[key] = {"sku": "marked"} if path == "args.by_shop" else "marked"
        dropped = "marked" not in Order(**edited).model_dump_json()
        assert list(unknown_keys(SCHEMA, edited, "args", order)) == [f"{path}.{key}"] * dropped


def test_a_key_that_the_model_wrote_is_not_the_reviewers_fault_even_if_its_item_moved():
    odd, plain = {"sku": "a", "colour": "red"}, {"sku": "b"}
    assert unknown_keys(SCHEMA, {"items": [plain, odd]}, "args", {"items": [odd]}) == {}


@pytest.mark.parametrize(
    "part", [True, {"$ref": "#/gone"}, {"$ref": "#/properties/a"}, {"anyOf": 3}]
)
def test_a_part_that_names_no_member_takes_any(part):
    assert unknown_keys({"properties": {"a": part}}, {"a": {"b": [{"c": 1}]}}, "args") == {}
