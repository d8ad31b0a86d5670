"""Slack's requests, and the page on which a person links their Slack user."""

from __future__ import annotations

from typing import cast

from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods, require_POST
from pydantic import ValidationError

from nace_review.accounts.access import ActorRequest, requires
from nace_review.notifications.models import SlackLink
from nace_review.notifications.slack import interactions, links
from nace_review.notifications.slack.payloads import PAYLOAD, Press
from nace_review.server.resends import mark_done

MAX_BODY = 2**20  # far above any payload, and anyone may post here


def _refuse(status: int, reason: str) -> HttpResponse:
    return HttpResponse(reason, status=status, content_type="text/plain")


@csrf_exempt
@require_POST
def slack_actions(request: HttpRequest) -> HttpResponse:
    if len(request.body) > MAX_BODY:
        return _refuse(413, "This is too large to come from Slack.")
    if request.POST.get("ssl_check") == "1":  # Slack's check of the certificate
        return HttpResponse()
    channels = interactions.signers(request.body, request.headers)
    if not channels:
        return _refuse(401, "The signature is wrong, or over five minutes old.")
    try:
        payload = PAYLOAD.validate_json(request.POST.get("payload", ""))
    except ValidationError:
        return _refuse(400, "This is not a button or a dialog of Nace Review.")
    if isinstance(payload, Press):
        interactions.pressed(payload, channels)
    elif step := interactions.submitted(payload, channels):
        return JsonResponse(step)
    return HttpResponse()


@requires()
@require_http_methods(["GET", "POST"])
@never_cache
def slack(request: ActorRequest) -> HttpResponse:
    user = cast(User, request.user)
    context = {
        "code": request.method == "POST" and links.new_code(user),
        "minutes": links.CODE_MINUTES,
        "links": SlackLink.objects.filter(user=user).order_by("id"),
        "apps": links.apps_in_use(),
    }
    page = render(request, "notifications/slack.html", context)
    return mark_done(page) if context["code"] else page


@requires()
@require_POST
def unlink(request: ActorRequest, link_id: int) -> HttpResponse:
    found = get_object_or_404(SlackLink, id=link_id, user_id=request.actor.id)
    links.unlink(found, acting_user=request.actor)
    messages.success(request, "That Slack user can no longer decide for you.")
    return redirect("slack")
