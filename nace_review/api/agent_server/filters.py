"""The filters that a project's `auth` handlers return, as conditions on a row's `metadata`."""

from __future__ import annotations

from typing import Any

from django.db.models import Q

NOTHING = Q(pk__in=[])


def matching(wanted: Any) -> Q:
    """Raises ValueError for what it does not know, since to skip that would show too much."""
    if not isinstance(wanted, dict):
        raise ValueError("A filter must be a dict.")
    return Q(*(_condition(key, value) for key, value in wanted.items()))


def _condition(key: str, value: Any) -> Q:
    if key in ("$or", "$and") and isinstance(value, list) and value and all(value):
        return Q(*map(matching, value), _connector=Q.OR if key == "$or" else Q.AND)
    operators = value if isinstance(value, dict) else {"$eq": value}
    if key.startswith("$") or list(operators) not in (["$eq"], ["$contains"]):
        raise ValueError(f"The filter on {key} must be a value, or have $eq or $contains.")
    ((operator, operand),) = operators.items()
    if operator == "$contains":
        return Q(metadata__contains={key: operand if isinstance(operand, list) else [operand]})
    if isinstance(operand, list | dict):
        raise ValueError(f"The filter on {key} can't compare with a list or a dict.")
    return Q(metadata__contains={key: operand})
