"""Pages of a list. Ids sort by time, so the last id of a page is the cursor."""

from collections.abc import Collection
from typing import Annotated, Any, Literal
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from pydantic import BaseModel, Field, model_validator

from gate.core.values import clip
from nace_review.api.wire import reply
from nace_review.errors import Invalid

MAX_LIMIT = 1000
Slug = Annotated[str, Field(pattern=r"^[^\x00]*$", max_length=200)]


def require_known_filters(request: HttpRequest, known: Collection[str]) -> None:
    """Ignoring part of a query would hand a script other rows than it meant to act on."""
    for name, values in request.GET.lists():
        if name not in known:
            fault = f"There is no such parameter. This list takes: {', '.join(known)}."
            raise Invalid({clip(name, 100): fault})
        if len(set(values)) > 1:
            raise Invalid({name: "Give this one value. For several, send a request for each."})


class Paging(BaseModel):
    limit: int = Field(default=100, ge=1, le=MAX_LIMIT)
    cursor: UUID | None = None
    order: Literal["oldest", "newest"] = "oldest"

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Forms and HTTP clients send `cursor=` for a value that they don't have."""
        return {name: value for name, value in given.items() if value != ""}

    def cut(self, rows: QuerySet[Any, Any]) -> list[Any]:
        """One row more than the page, which tells whether another follows."""
        oldest = self.order == "oldest"
        if self.cursor:
            rows = rows.filter(**{"id__gt" if oldest else "id__lt": self.cursor})
        return list(rows.order_by("id" if oldest else "-id")[: self.limit + 1])

    def page(self, request: HttpRequest, items: list[Any], cursor: str = "id") -> HttpResponse:
        require_known_filters(request, type(self).model_fields)
        last = items[self.limit - 1][cursor] if len(items) > self.limit else None
        return reply({"items": items[: self.limit], "next": last})
