"""Who is making a request, and whether they may."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.utils.cache import add_never_cache_headers
from django.utils.functional import SimpleLazyObject

from nace_review.accounts.actor import ANONYMOUS, Actor, actor_of
from nace_review.accounts.roles import Role
from nace_review.errors import Forbidden

Handler = Callable[[HttpRequest], HttpResponse]
View = TypeVar("View", bound=Callable[..., Any])


class ActorRequest(HttpRequest):
    """The type of a view's request."""

    actor: Actor
    htmx: Any


def attach_actor(get_response: Handler) -> Handler:
    def middleware(request: Any) -> HttpResponse:
        request.actor = SimpleLazyObject(lambda: actor_of(request.user))
        return get_response(request)

    return middleware


def actor_for(request: HttpRequest) -> Actor:
    return getattr(request, "actor", ANONYMOUS)


def actor_context(request: HttpRequest) -> dict[str, Actor | None]:
    """Templates get no actor for a visitor who is not signed in."""
    actor = actor_for(request)
    return {"actor": actor if actor.id else None}


def requires(*roles: Role) -> Callable[[View], View]:
    """Let in whoever holds any of the roles; with none named, whoever is signed in."""

    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            if not request.user.is_authenticated:
                return redirect_to_login(request.get_full_path())
            if roles and not actor_for(request).has(*roles):
                raise Forbidden(f"This page needs the {' or '.join(roles)} role.")
            response = view(request, *args, **kwargs)
            # Or Back would show the page as it was before whatever was then done on it.
            if request.method == "GET" and not response.has_header("Cache-Control"):
                add_never_cache_headers(response)
            return response

        return cast(View, guarded)

    return decorate
