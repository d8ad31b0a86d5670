from django.conf import settings
from django.contrib.auth.views import LogoutView
from django.urls import URLPattern, URLResolver, include, path

from nace_review.accounts import views

urlpatterns: list[URLPattern | URLResolver] = [
    path("accounts/login/", views.SignIn.as_view(), name="login"),
    path("accounts/logout/", LogoutView.as_view(), name="logout"),
    path("accounts/enter/<uidb64>/<token>/", views.enter, name="enter"),
    path("accounts/forgot/", views.AskForReset.as_view(), name="password_reset"),
    path(
        "accounts/reset/<uidb64>/<token>/",
        views.SetPassword.as_view(),
        name="password_reset_confirm",
    ),
    path("account/", views.account, name="account"),
    path("account/password/", views.ChangePassword.as_view(), name="password_change"),
    path("account/tokens/<int:token_id>/revoke/", views.revoke_token, name="revoke_token"),
]

if settings.OIDC_URL:
    urlpatterns.append(path("accounts/", include("nace_review.accounts.oidc")))
