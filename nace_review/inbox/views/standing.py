"""The list of standing approvals."""

from __future__ import annotations

from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from nace_review.accounts.access import ActorRequest, requires
from nace_review.accounts.roles import Role
from nace_review.errors import Conflict, NotFound
from nace_review.ledger.masking import conceal
from nace_review.ledger.models import Call
from nace_review.ledger.standing import actions

PAGE = 50


@require_safe
@requires(Role.REVIEWER, Role.OPERATOR)
def listing(request: ActorRequest) -> HttpResponse:
    found, everything = actions.visible_to(request.actor), "all" in request.GET
    pages = Paginator(found if everything else actions.in_force(found), PAGE)
    page = pages.get_page(request.GET.get("page"))
    context = {"page": page, "rows": actions.for_showing(list(page)), "everything": everything}
    return render(request, "inbox/standing_list.html", context)


@require_safe
@requires()
def detail(request: ActorRequest, call_id: UUID) -> HttpResponse:
    found = get_object_or_404(actions.visible_to(request.actor), pk=call_id)
    covered = Call.objects.visible_to(request.actor).filter(standing=found).detailed()
    calls = list(covered.order_by("-id")[:PAGE])
    conceal(calls)
    (standing,) = actions.for_showing([found])
    return render(request, "inbox/standing.html", {"standing": standing, "calls": calls})


@require_POST
@requires(Role.REVIEWER, Role.OPERATOR)
def revoke(request: ActorRequest, call_id: UUID) -> HttpResponse:
    try:
        actions.revoke(call_id, acting_user=request.actor)
        messages.success(request, "Revoked. The calls that it covered need a person again.")
    except NotFound:
        raise Http404 from None
    except Conflict as error:
        messages.warning(request, str(error))
    return redirect("inbox:standing-list")
