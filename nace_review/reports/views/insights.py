"""The insights page."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_safe

from gate.core.text import storable
from nace_review.accounts.access import ActorRequest, requires
from nace_review.accounts.roles import Role
from nace_review.agents.models import Agent
from nace_review.reports import listing
from nace_review.reports.filters import Dated
from nace_review.reports.insights import PERIODS, Insights

FRESH = 200  # calls that the page counts itself, so that it need not wait for the background job


@require_safe
@requires(Role.OPERATOR)
def insights(request: ActorRequest) -> HttpResponse:
    days = next((days for days in PERIODS if str(days) == request.GET.get("days")), 7)
    slug = storable(request.GET.get("agent", ""))
    agent = get_object_or_404(Agent, slug=slug) if slug else None
    behind = listing.catch_up(FRESH)
    found = Insights(days, agent)
    period = {"since": f"{timezone.localtime(found.starts[0]):%Y-%m-%dT%H:%M}"}
    period |= {"agent": agent.slug} if agent else {}
    lists = {by: reverse("history:calls", query=period | {"dated": by}) for by in Dated.values}
    context = {
        **lists,
        "insights": found,
        "tools": list(zip(found.tools, found.attention.rows(), strict=False)),
        "behind": behind,
        "days": days,
        "periods": PERIODS,
        "agent": agent,
        "agents": Agent.objects.only("slug", "name"),
    }
    return render(request, "insights/insights.html", context)
