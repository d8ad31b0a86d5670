"""A form that is sent again, by a double click or a reload, has no second effect.

Django masks the CSRF token afresh for each page, so the same bytes can only be the same form.
A form has had its effect when its view redirects without an error, or calls `mark_done`.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse, HttpResponseRedirect
from django.middleware.csrf import CSRF_TOKEN_LENGTH
from django.utils import timezone
from django.utils.crypto import salted_hmac

from nace_review import db
from nace_review.server.headers import Handler
from nace_review.server.models import SentForm

ALREADY_DONE = "That is done. The form was sent twice, and counted once."


def mark_done(response: HttpResponse) -> HttpResponse:
    """For a page that can't redirect, because it shows a secret that is not kept."""
    vars(response)["form_done"] = True
    return response


def ignore_resends(get_response: Handler) -> Handler:
    def middleware(request: Any) -> HttpResponse:
        if not _is_page_form(request):
            return get_response(request)
        sent = f"{request.user.pk} {request.get_full_path()} {request.POST.urlencode()}"
        digest = salted_hmac(__name__, sent, algorithm="sha256").hexdigest()
        with _one_at_a_time(digest):
            if earlier := SentForm.objects.filter(digest=digest).first():
                messages.info(request, ALREADY_DONE)
                return HttpResponseRedirect(earlier.location)
            response = get_response(request)
            if location := _page_after(request, response):
                forgotten = timezone.now() - timedelta(seconds=settings.SESSION_COOKIE_AGE)
                SentForm.objects.filter(created_at__lt=forgotten).delete()
                SentForm.objects.create(digest=digest, location=location)
            return response

    return middleware


def _is_page_form(request: Any) -> bool:
    """What a script sends is left out: it reads its answer, and no reload repeats it."""
    return bool(
        request.method == "POST"
        and request.content_type == "application/x-www-form-urlencoded"
        and request.headers.get("Sec-Fetch-Mode") != "cors"
        and request.user.is_authenticated
        and len(request.POST.get("csrfmiddlewaretoken", "")) == CSRF_TOKEN_LENGTH
    )


@contextmanager
def _one_at_a_time(digest: str) -> Iterator[None]:
    key = [int(digest[:15], 16)]
    db.query("SELECT pg_advisory_lock(%s)", key)
    try:
        yield
    finally:
        db.query("SELECT pg_advisory_unlock(%s)", key)


def _page_after(request: Any, response: HttpResponse) -> str | None:
    """None if the form was refused, so that it may be tried again."""
    if getattr(response, "form_done", False):
        return str(request.get_full_path())
    # Django's only public way to read messages would also use them up.
    refused = any(each.level >= messages.ERROR for each in request._messages._queued_messages)
    return None if refused else response.get("Location")
