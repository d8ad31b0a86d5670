"""Refuses a value that is not JSON, or that does not fit its JSON Schema."""

from typing import Any

from gate.core.values import canonical, plain
from gate.errors import Unstorable
from gate.schemas.validation import MAX_FAULTS, faults
from nace_review.errors import Invalid

__all__ = ["MAX_FAULTS", "require_json", "require_valid"]


def require_valid(schema: Any, value: Any, root: str) -> None:
    """Raises Invalid, naming each wrong field by its path below `root`."""
    require_json(value, root)
    if found := faults(schema, value, root, formats=True):
        raise Invalid(found)


def require_json(value: Any, root: str) -> None:
    """Python's parser lets in NaN and Infinity, which pass every numeric limit."""
    try:
        if canonical(plain(value)) != canonical(value):
            raise Invalid({root: "NaN and Infinity are not JSON."})
    except (Unstorable, ValueError) as error:
        raise Invalid({root: str(error)}) from error
