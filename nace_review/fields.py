"""Model fields for untrusted values. Postgres refuses NUL and lone surrogates in text and jsonb."""

import json
from typing import Any

from django.db import models

from gate.core.text import storable


def exact_json(value: Any) -> str | None:
    return None if value is None else json.dumps(value, separators=(",", ":"))


class UntrustedText(models.TextField):
    def get_prep_value(self, value: Any) -> Any:
        return None if value is None else storable(str(value))


class ExactJSON(models.Field):
    """Any JSON, unchanged: jsonb would also reorder keys and respell numbers."""

    empty_strings_allowed = False

    def db_type(self, connection: Any) -> str:
        return "text"

    def from_db_value(self, value: str | None, *context: Any) -> Any:
        return None if value is None else json.loads(value)

    def get_prep_value(self, value: Any) -> str | None:
        return exact_json(value)


class AnyDecimal(models.Field):
    """A number of any size and precision, which `DecimalField` would have to round."""

    def db_type(self, connection: Any) -> str:
        return "numeric"

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else str(value)
