"""Pages of a list. Ids sort by time, so the last id of a page is the cursor."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from pydantic import BaseModel, Field

from gate.values import clip
from nace_review.api.wire import reply
from nace_review.errors import Invalid

MAX_LIMIT = 1000
Slug = Annotated[str, Field(pattern=r"^[^\x00]*$", max_length=200)]


class Paging(BaseModel):
    limit: int = Field(default=100, ge=1, le=MAX_LIMIT)
    cursor: UUID | None = None
    order: Literal["oldest", "newest"] = "oldest"

    def cut(self, rows: QuerySet[Any, Any]) -> list[Any]:
        """One row more than the page, which tells whether another follows."""
        oldest = self.order == "oldest"
        if self.cursor:
            rows = rows.filter(**{"id__gt" if oldest else "id__lt": self.cursor})
        return list(rows.order_by("id" if oldest else "-id")[: self.limit + 1])

    def page(
        self,
        request: HttpRequest,
        rows: Sequence[Any],
        show: Callable[[Any], dict[str, Any]],
        cursor: str = "id",
    ) -> HttpResponse:
        known = type(self).model_fields
        if unknown := [name for name in request.GET if name not in known]:
            # Ignoring a mistyped filter would hand a script more than it meant to act on.
            fault = f"There is no such parameter. This list takes: {', '.join(known)}."
            raise Invalid({clip(unknown[0], 100): fault})
        items = [show(row) for row in rows[: self.limit]]
        return reply(
            {"items": items, "next": items[-1][cursor] if len(rows) > self.limit else None}
        )
