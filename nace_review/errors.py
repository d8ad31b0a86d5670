"""Why an action was refused. Pages, the API and commands each show these in their own way."""

from collections.abc import Mapping


class ReviewError(Exception):
    status = 400


class Forbidden(ReviewError):
    status = 403


class NotFound(ReviewError):
    status = 404


class Conflict(ReviewError):
    status = 409


class Invalid(ReviewError):
    """`fields` maps a dotted path, such as `args.amount`, to what is wrong there."""

    status = 422

    def __init__(self, fields: Mapping[str, str]) -> None:
        super().__init__("; ".join(f"{path}: {fault}" for path, fault in fields.items()))
        self.fields = dict(fields)


class Busy(ReviewError):
    status = 429
