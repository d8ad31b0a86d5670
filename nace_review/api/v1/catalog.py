"""The lists of agents and of threads."""

from typing import Literal

from django.db.models import Exists, OuterRef
from django.http import HttpResponse
from ninja import Query, Router

from nace_review.api.auth import ApiRequest
from nace_review.api.v1 import shapes
from nace_review.api.v1.paging import Paging, Slug
from nace_review.api.wire import answers, reply
from nace_review.runs import access

router = Router(tags=["Agents and threads"])


class ThreadQuery(Paging):
    agent: Slug = ""
    order: Literal["oldest", "newest"] = "newest"


@router.get("/agents", **answers(shapes.Page[shapes.Agent]))
def list_agents(request: ApiRequest) -> HttpResponse:
    """All in one page. A reviewer gets those that they review."""
    agents = access.visible_agents(request.auth)
    items = [
        {name: getattr(agent, name) for name in shapes.Agent.model_fields}
        | {"project": agent.shown_project}
        for agent in agents
    ]
    return reply({"items": items, "next": None})


@router.get("/threads", **answers(shapes.Page[shapes.Thread]))
def list_threads(request: ApiRequest, asked: Query[ThreadQuery]) -> HttpResponse:
    """In the order of their latest runs."""
    runs = access.visible_runs(request.auth)
    later = runs.filter(thread=OuterRef("thread"), id__gt=OuterRef("id"))
    latest = runs.filter(~Exists(later), **({"agent__slug": asked.agent} if asked.agent else {}))
    found = latest.values_list("thread_id", "agent__slug", "id", "status", "thread__created_at")
    shown = [dict(zip(shapes.Thread.model_fields, row, strict=True)) for row in asked.cut(found)]
    return asked.page(request, shown, cursor="latest_run")
