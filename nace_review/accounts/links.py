"""One-time links. Each lapses after three days, or once its user signs in or sets a password."""

from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.auth.tokens import PasswordResetTokenGenerator, default_token_generator
from django.http import HttpRequest
from django.urls import reverse
from django.utils.http import urlsafe_base64_encode


class SignInTokens(PasswordResetTokenGenerator):
    key_salt = "nace_review.accounts.links.SignInTokens"


sign_in_tokens = SignInTokens()


def address(request: HttpRequest | None = None) -> str:
    """The public address, or else the request's, or the one that this machine last served on."""
    if settings.PUBLIC_URL:
        return settings.PUBLIC_URL
    if request:
        return request.build_absolute_uri("/").removesuffix("/")
    noted = settings.DATA_DIR / "address"
    return noted.read_text() if noted.exists() else "http://127.0.0.1:8000"


def one_time_link(
    view: str, user: User, tokens: PasswordResetTokenGenerator = default_token_generator
) -> str:
    uid = urlsafe_base64_encode(str(user.pk).encode())
    return address() + reverse(view, args=[uid, tokens.make_token(user)])
