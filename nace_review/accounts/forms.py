from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.contrib.auth import forms as auth
from django.contrib.auth.models import User
from django.utils import timezone

from nace_review.accounts import actions
from nace_review.accounts.actor import Actor, actor_of


class SignInForm(auth.AuthenticationForm):
    error_messages = auth.AuthenticationForm.error_messages | {
        "invalid_login": "That username and password don’t match."
    }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, label_suffix="", **kwargs)


class SetPasswordForm(auth.SetPasswordForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, label_suffix="", **kwargs)
        self.fields["new_password1"].help_text = "At least 8 characters, and not a common one."
        self.fields["new_password2"].label = "New password again"
        self.fields["new_password2"].help_text = ""

    def save(self, commit: bool = True) -> User:
        password = self.cleaned_data["new_password1"]
        actions.set_password(self.user, password, acting_user=actor_of(self.user))
        return self.user


class LinkPasswordForm(SetPasswordForm):
    def ending_tokens(self) -> int:
        return actions.tokens_ended_by_reset(self.user).count()

    def save(self, commit: bool = True) -> User:
        password = self.cleaned_data["new_password1"]
        actions.reset_password(self.user, password, acting_user=actor_of(self.user))
        return self.user


class ChangePasswordForm(SetPasswordForm, auth.PasswordChangeForm):
    pass


class ResetPasswordForm(forms.Form):
    email = forms.EmailField(
        max_length=254, label_suffix="", widget=forms.EmailInput({"autocomplete": "email"})
    )


class TokenForm(forms.Form):
    name = forms.CharField(label="What is it for?", max_length=100)
    days = forms.TypedChoiceField(
        label="Expires",
        choices=[(30, "In 30 days"), (90, "In 90 days"), (365, "In a year"), (0, "Never")],
        coerce=int,
        initial=90,
    )
    agent = forms.SlugField(
        label="Outside agent (optional)",
        max_length=100,
        required=False,
        widget=forms.TextInput({"placeholder": "Leave empty to act as you"}),
    )

    def __init__(self, data: Any = None, *, actor: Actor) -> None:
        super().__init__(data, label_suffix="")
        if not actor.is_developer:
            del self.fields["agent"]

    def expires_at(self) -> datetime | None:
        days = self.cleaned_data["days"]
        return timezone.now() + timedelta(days) if days else None
