from typing import Any

from django.contrib.admin import AdminSite
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from nace_review.accounts.access import actor_for
from nace_review.accounts.roles import Role
from nace_review.errors import Forbidden


class RoleAdminSite(AdminSite):
    """Open to developers and operators. Each ModelAdmin checks roles, not Django's permissions."""

    site_header = site_title = "Nace Review"
    index_title = "Admin"

    def has_permission(self, request: HttpRequest) -> bool:
        return actor_for(request).has(Role.DEVELOPER, Role.OPERATOR)

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """There is one sign-in page, and it is not here."""
        if not request.user.is_authenticated:
            return redirect_to_login(request.GET.get("next", "/admin/"))
        if not self.has_permission(request):
            raise Forbidden("The admin needs the developer or operator role.")
        return redirect("admin:index")

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return redirect("password_change")
