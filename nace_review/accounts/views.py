"""Signing in, passwords, and a person's own page."""

from typing import Any

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth import views as auth_views
from django.contrib.messages.views import SuccessMessageMixin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse_lazy
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_http_methods, require_POST
from django.views.generic import FormView

from nace_review.accounts import actions, forms, links, privileges, resets
from nace_review.accounts.access import ActorRequest, requires
from nace_review.accounts.roles import ALL_ROLES
from nace_review.agents.actions import create_agent_token
from nace_review.errors import ReviewError
from nace_review.server.headers import POLICY
from nace_review.server.resends import mark_done


class SignIn(auth_views.LoginView):
    template_name = "accounts/sign_in.html"
    form_class = forms.SignInForm

    def render_to_response(self, context: dict[str, Any], **kwargs: Any) -> HttpResponse:
        response = super().render_to_response(context | {"sso": bool(settings.OIDC_URL)}, **kwargs)
        if settings.OIDC_URL:
            # Browsers apply form-action to each redirect, and the provider's may go anywhere.
            response["Content-Security-Policy"] = POLICY.replace("form-action 'self'; ", "")
        return response


class ChangePassword(SuccessMessageMixin, auth_views.PasswordChangeView):
    template_name = "accounts/password.html"
    form_class = forms.ChangePasswordForm
    success_url = reverse_lazy("account")
    success_message = (
        "Your password is changed, and your other sessions are signed out. "
        "Your API tokens still work: revoke any that you don’t trust."
    )


class AskForReset(SuccessMessageMixin, FormView):
    template_name = "accounts/forgot.html"
    form_class = forms.ResetPasswordForm
    success_url = reverse_lazy("login")
    success_message = (
        "If an account has that address, a link is on its way. Only the newest link works, "
        "and you can ask for another in five minutes."
    )

    def form_valid(self, form: Any) -> HttpResponse:
        if resets.mail_links(form.cleaned_data["email"]):
            return super().form_valid(form)
        form.add_error(None, "The mail server can’t be reached. Try again, or ask an operator.")
        return self.form_invalid(form)

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        if not settings.EMAIL_URL:
            return render(request, self.template_name)
        return super().dispatch(request, *args, **kwargs)


class SetPassword(auth_views.PasswordResetConfirmView):
    template_name = "accounts/password.html"
    form_class = forms.LinkPasswordForm
    token_generator = links.password_tokens
    post_reset_login = True
    post_reset_login_backend = "django.contrib.auth.backends.ModelBackend"
    success_url = "/"

    def get_user(self, uidb64: str) -> Any:
        user = super().get_user(uidb64)
        return user if user and user.is_active else None


@require_GET
@never_cache
def enter(request: HttpRequest, uidb64: str, token: str) -> HttpResponse:
    user = SetPassword().get_user(uidb64)
    if links.sign_in_tokens.check_token(user, token):
        auth.login(request, user, SetPassword.post_reset_login_backend)
    elif not request.user.is_authenticated:
        messages.info(request, "That link has been used. Sign in with the password beside it.")
        return redirect("login")
    return redirect("/")


@requires()
@require_http_methods(["GET", "POST"])
@never_cache
def account(request: ActorRequest) -> HttpResponse:
    form = forms.TokenForm(request.POST if request.method == "POST" else None, actor=request.actor)
    secret = _create_token(request, form) if form.is_valid() else None
    context = {
        "form": forms.TokenForm(actor=request.actor) if secret else form,
        "secret": secret,
        "roles": sorted(request.actor.roles),
        "groups": request.user.groups.exclude(name__in=ALL_ROLES).order_by("name"),
        "tokens": privileges.own_tokens(request.actor),
    }
    page = render(request, "accounts/account.html", context)
    return mark_done(page) if secret else page


def _create_token(request: Any, form: forms.TokenForm) -> str | None:
    terms = {
        "name": form.cleaned_data["name"],
        "expires_at": form.expires_at(),
        "acting_user": request.actor,
    }
    if not (slug := form.cleaned_data.get("agent")):
        return actions.create_token(user=request.user, **terms)
    try:
        return create_agent_token(slug, **terms)
    except ReviewError as error:
        form.add_error("agent", str(error))
        return None


@requires()
@require_POST
def revoke_token(request: ActorRequest, token_id: int) -> HttpResponse:
    token = get_object_or_404(privileges.own_tokens(request.actor), pk=token_id)
    actions.revoke_token(token, acting_user=request.actor)
    messages.success(request, "The token is revoked.")
    return redirect("account")
