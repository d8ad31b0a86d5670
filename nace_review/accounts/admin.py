"""People, reviewer groups and tokens, for operators. privileges.py has the rules."""

from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth import admin as _stock_admin  # noqa: F401  (registers what is replaced here)
from django.contrib.auth.models import Group, User
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import escape, format_html_join

from nace_review.accounts import actions, privileges
from nace_review.accounts.access import actor_for
from nace_review.accounts.models import Token
from nace_review.accounts.roles import ALL_ROLES
from nace_review.errors import Invalid

admin.site.unregister([User, Group])


class OperatorAdmin(admin.ModelAdmin):
    """Operators may look. A subclass says what they may change."""

    def has_module_permission(self, request: HttpRequest) -> bool:
        return actor_for(request).is_operator

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return actor_for(request).is_operator

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        """One at a time, so that each goes through the subclass's action."""
        for row in queryset:
            self.delete_model(request, row)


class UserForm(forms.ModelForm):
    def clean_username(self) -> str:
        name = User.normalize_username(self.cleaned_data["username"])
        try:
            actions.check_name(name)
        except Invalid as error:
            raise forms.ValidationError(error.fields["username"]) from None
        return name


@admin.register(User)
class UserAdmin(OperatorAdmin):
    form = UserForm
    list_display = ["username", "email", "roles_and_groups", "is_active", "last_login"]
    list_filter = ["groups", "is_active"]
    search_fields = ["username", "email"]
    ordering = ["username"]
    actions = ["issue_password_links"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return super().get_queryset(request).prefetch_related("groups")

    def roles_and_groups(self, user: User) -> str:
        names = sorted(group.name for group in user.groups.all())
        return "every role" if user.is_superuser else ", ".join(names) or "no role yet"

    def get_fields(self, request: HttpRequest, obj: User | None = None) -> Any:
        roles = ["roles"] if self._is_limited(request, obj) else []
        return [
            "username",
            "email",
            *roles,
            "groups",
            *(["is_active", "last_login"] if obj else []),
        ]

    def get_fieldsets(self, request: HttpRequest, obj: User | None = None) -> Any:
        limits = escape(privileges.limits(actor_for(request), obj)) if obj else ""
        return [(None, {"fields": self.get_fields(request, obj), "description": limits})]

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> Any:
        if obj is None:
            return []
        actor, stored = actor_for(request), User.objects.get(pk=obj.pk)  # a form changes `obj`
        return [
            *("username", "last_login", "roles"),
            *([] if privileges.may_manage(actor, stored) else ["email"]),
            *([] if privileges.may_switch(actor, stored) else ["is_active"]),
        ]

    def get_form(
        self, request: HttpRequest, obj: User | None = None, change: bool = False, **options: Any
    ) -> Any:
        form: Any = super().get_form(request, obj, change, **options)
        actor = actor_for(request)
        given = frozenset() if self._is_limited(request, obj) else actor.roles
        form.base_fields["groups"] = forms.ModelMultipleChoiceField(
            Group.objects.exclude(name__in=ALL_ROLES - given).order_by("name"),
            label="Roles and groups" if given else "Reviewer groups",
            help_text="You can give only the roles that you hold. " * bool(given)
            + "Add a reviewer group under Groups.",
            required=False,
            widget=forms.CheckboxSelectMultiple,
        )
        return form

    def _is_limited(self, request: HttpRequest, user: User | None) -> bool:
        return user is not None and not privileges.may_manage(actor_for(request), user)

    def roles(self, user: User) -> str:
        return ", ".join(sorted(privileges.held_roles(user)))

    has_add_permission = has_change_permission = OperatorAdmin.has_view_permission

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return obj is not None and privileges.may_manage(actor_for(request), obj)

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        actor, names = actor_for(request), [group.name for group in form.cleaned_data["groups"]]
        if change:
            if self._is_limited(request, obj):
                names += obj.groups.filter(name__in=ALL_ROLES).values_list("name", flat=True)
            actions.update_user(obj, email=obj.email, is_active=obj.is_active, acting_user=actor)
            actions.set_groups(obj, names, acting_user=actor)
        else:
            obj.pk = actions.add_user(obj.username, names, email=obj.email, acting_user=actor).pk
            self.issue_password_links(request, User.objects.filter(pk=obj.pk))

    def save_related(self, *args: Any) -> None:
        """`save_model` has set the groups."""

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Their tokens go with them, though nobody may delete a token by itself."""
        listed, counts, _, protected = super().get_deleted_objects(objs, request)
        return listed, counts, set(), protected

    def delete_model(self, request: HttpRequest, obj: User) -> None:
        actions.delete_user(obj, acting_user=actor_for(request))

    @admin.action(description="Make a link that sets the password", permissions=["change"])
    def issue_password_links(self, request: HttpRequest, users: QuerySet[User]) -> None:
        for user in users:
            link = actions.issue_password_link(user, acting_user=actor_for(request))
            self.message_user(request, f"Send {user.username} this one-time link: {link}")


@admin.register(Group)
class GroupAdmin(OperatorAdmin):
    """A group keeps its name, so that none can be renamed into a role."""

    list_display = ["name", "kind", "members"]
    search_fields = ["name"]
    ordering = ["name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Group]:
        return super().get_queryset(request).prefetch_related("user_set")

    def get_fields(self, request: HttpRequest, obj: Group | None = None) -> Any:
        return self.list_display if obj else ["name"]

    def members(self, group: Group) -> str:
        people = (
            (
                reverse("admin:auth_user_change", args=[user.pk]),
                user.username,
                "" if user.is_active else " (switched off)",
            )
            for user in sorted(group.user_set.all(), key=lambda user: user.username)
        )
        listed = format_html_join(", ", '<a href="{}">{}</a>{}', people)
        return listed or "Nobody yet. Add people on their own pages, under Users."

    def kind(self, group: Group) -> str:
        return "role" if group.name in ALL_ROLES else "reviewer group"

    has_add_permission = OperatorAdmin.has_view_permission

    def has_delete_permission(self, request: HttpRequest, obj: Group | None = None) -> bool:
        return obj is not None and actor_for(request).is_operator and not actions.group_in_use(obj)

    def save_model(self, request: HttpRequest, obj: Group, form: Any, change: bool) -> None:
        obj.pk = actions.add_group(obj.name, acting_user=actor_for(request)).pk

    def delete_model(self, request: HttpRequest, obj: Group) -> None:
        actions.delete_group(obj, acting_user=actor_for(request))


@admin.register(Token)
class TokenAdmin(OperatorAdmin):
    fields = ("hint", "holder", "name", "state", "last_used_at", "expires_at")
    list_display = fields
    list_select_related = ["user"]
    search_fields = ["hint", "name", "user__username", "agent_slug"]
    actions = ["revoke"]

    @admin.action(description="Revoke", permissions=["view"])
    def revoke(self, request: HttpRequest, tokens: QuerySet[Token]) -> None:
        for token in tokens:
            actions.revoke_token(token, acting_user=actor_for(request))
        self.message_user(request, "Revoked.")
