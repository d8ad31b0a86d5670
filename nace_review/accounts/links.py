"""One-time links. Each lapses after three days, or once its user signs in or sets a password."""

import secrets
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.http import HttpRequest
from django.urls import reverse
from django.utils.http import urlsafe_base64_encode

from nace_review.accounts.models import PasswordLink


class PasswordTokens(PasswordResetTokenGenerator):
    def _make_hash_value(self, user: Any, timestamp: int) -> str:
        latest = PasswordLink.objects.filter(user=user).first()
        return super()._make_hash_value(user, timestamp) + (latest.nonce if latest else "")


class SignInTokens(PasswordResetTokenGenerator):
    key_salt = "nace_review.accounts.links.SignInTokens"


password_tokens, sign_in_tokens = PasswordTokens(), SignInTokens()


def address(request: HttpRequest | None = None) -> str:
    """The public address, or else the request's, or the one that this machine last served on."""
    if settings.PUBLIC_URL:
        return settings.PUBLIC_URL
    if request:
        return request.build_absolute_uri("/").removesuffix("/")
    noted = settings.DATA_DIR / "address"
    return noted.read_text() if noted.exists() else "http://127.0.0.1:8000"


def new_password_link(user: User) -> str:
    """Any earlier one stops working."""
    PasswordLink.objects.update_or_create({"nonce": secrets.token_hex(16)}, user=user)
    return one_time_link("password_reset_confirm", user, password_tokens)


def one_time_link(view: str, user: User, tokens: PasswordResetTokenGenerator) -> str:
    uid = urlsafe_base64_encode(str(user.pk).encode())
    return address() + reverse(view, args=[uid, tokens.make_token(user)])
