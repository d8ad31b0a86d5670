"""Checks a value against a JSON Schema that an agent or a tool supplied."""

from typing import Any

from jsonschema import Draft202012Validator, FormatChecker
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry

from gate.errors import Unstorable
from gate.values import canonical, clip, plain
from nace_review.errors import Invalid

MAX_FAULTS = 20


def require_valid(schema: Any, value: Any, root: str) -> None:
    """Raises Invalid, naming each wrong field by its path below `root`."""
    require_json(value, root)
    kind = validator_for(schema, default=Draft202012Validator)
    # An empty registry: a `$ref` to an address is never fetched.
    validator = kind(schema, registry=Registry(), format_checker=FormatChecker())
    faults: dict[str, str] = {}
    try:
        for found in validator.iter_errors(value):
            error = best_match([found])
            path = [root, *map(str, error.absolute_path)]
            if error.validator == "required":
                missing = (name for name in error.validator_value if name not in error.instance)
                faults |= {".".join([*path, name]): "This is required." for name in missing}
            else:
                faults.setdefault(".".join(path), clip(error.message, 300))
            if len(faults) >= MAX_FAULTS:
                break
    except Exception as error:
        raise Invalid({root: f"The schema can't be used: {clip(str(error), 200)}"}) from error
    if faults:
        raise Invalid(faults)


def require_json(value: Any, root: str) -> None:
    """Python's parser lets in NaN and Infinity, which pass every numeric limit."""
    try:
        if canonical(plain(value)) != canonical(value):
            raise Invalid({root: "NaN and Infinity are not JSON."})
    except (Unstorable, ValueError) as error:
        raise Invalid({root: str(error)}) from error
