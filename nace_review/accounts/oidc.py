"""Single sign-on through django-allauth. Imported only when a provider is set."""

import logging
from typing import Any

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.providers.openid_connect import views as provider
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.views.decorators.http import require_POST
from requests import RequestException

from nace_review.accounts.actions import record_user
from nace_review.accounts.actor import SYSTEM

logger = logging.getLogger(__name__)


def turn_away(request: HttpRequest, why: str) -> HttpResponse:
    messages.error(request, why)
    return redirect("login")


class Adapter(DefaultSocialAccountAdapter):
    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        if not sociallogin.user.is_active:
            raise ImmediateHttpResponse(turn_away(request, "Your account is switched off."))

    @transaction.atomic
    def save_user(self, request: HttpRequest, sociallogin: Any, form: Any = None) -> Any:
        """A new account has no role, whatever the provider says of it."""
        user = super().save_user(request, sociallogin, form)
        record_user("user.added", user, SYSTEM, through="single sign-on")
        return user

    def on_authentication_error(self, request: HttpRequest, *args: Any, **kwargs: Any) -> None:
        cause = kwargs.get("exception") or request.GET.get("error") or "it was not started here"
        logger.warning("Single sign-on failed: %.300s", cause)
        raise ImmediateHttpResponse(turn_away(request, "Single sign-on did not complete."))


def reaching_provider(view: Any) -> Any:
    def guarded(request: HttpRequest, provider_id: str) -> HttpResponse:
        try:
            return view(request, provider_id)
        except RequestException as error:
            logger.warning("The single sign-on provider failed: %.300s", error)
            return turn_away(request, "The single sign-on provider cannot be reached.")

    return guarded


# Only these two of allauth's pages: accounts are managed in the admin.
urlpatterns = [
    path(
        "oidc/<provider_id>/login/",
        require_POST(reaching_provider(provider.login)),
        name="openid_connect_login",
    ),
    path(
        "oidc/<provider_id>/login/callback/",
        reaching_provider(provider.callback),
        name="openid_connect_callback",
    ),
]
