"""The lists of agents and of threads."""

from typing import Any, Literal

from django.db.models import Exists, F, OuterRef
from django.http import HttpResponse
from ninja import Query, Router

from nace_review.api.auth import ApiRequest
from nace_review.api.v1 import shapes
from nace_review.api.v1.paging import Paging, Slug
from nace_review.api.wire import reply
from nace_review.runs import access

router = Router(tags=["Agents and threads"])


class ThreadQuery(Paging):
    agent: Slug = ""
    order: Literal["oldest", "newest"] = "newest"


@router.get("/agents", response=shapes.answers(shapes.Page[shapes.Agent]))
def list_agents(request: ApiRequest) -> HttpResponse:
    """All in one page. A reviewer gets those that they review."""
    agents = access.visible_agents(request.auth)
    return reply({"items": list(agents.values(*shapes.Agent.model_fields)), "next": None})


@router.get("/threads", response=shapes.answers(shapes.Page[shapes.Thread]))
def list_threads(request: ApiRequest, asked: Query[ThreadQuery]) -> HttpResponse:
    """In the order of their latest runs."""
    runs = access.visible_runs(request.auth)
    later = runs.filter(thread=OuterRef("thread"), id__gt=OuterRef("id"))
    latest = runs.filter(~Exists(later), **({"agent__slug": asked.agent} if asked.agent else {}))
    found = latest.values(
        "id", "thread_id", "status", slug=F("agent__slug"), begun=F("thread__created_at")
    )
    return asked.page(request, asked.cut(found), _show_thread, cursor="latest_run")


def _show_thread(run: dict[str, Any]) -> dict[str, Any]:
    return {
        "id": run["thread_id"],
        "agent": run["slug"],
        "latest_run": run["id"],
        "status": run["status"],
        "created_at": run["begun"],
    }
