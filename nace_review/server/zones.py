"""Pages read and write times in the reader's zone, which `reader.js` puts in a cookie."""

from __future__ import annotations

from functools import cache
from zoneinfo import available_timezones

from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from nace_review.server.headers import Handler

COOKIE = "nace_zone"
_known_zones = cache(available_timezones)


def use_readers_zone(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        zone = request.COOKIES.get(COOKIE)
        if not zone or request.path.startswith("/api/") or zone not in _known_zones():
            return get_response(request)
        with timezone.override(zone):
            return get_response(request)

    return middleware
