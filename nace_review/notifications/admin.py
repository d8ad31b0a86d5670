from __future__ import annotations

from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest

from nace_review.accounts.access import actor_for
from nace_review.accounts.admin import OperatorAdmin
from nace_review.notifications import actions
from nace_review.notifications.encryption import OTHER_KEY
from nace_review.notifications.errors import NotSent
from nace_review.notifications.forms import ChannelForm, name_of
from nace_review.notifications.models import Channel, ChannelKind, Delivery, SlackLink
from nace_review.notifications.slack import links


@admin.register(Channel)
class ChannelAdmin(OperatorAdmin):
    form = ChannelForm
    fieldsets = [
        (None, {"fields": ["name", "kind", "url", "secret", "conversation", "agent", "enabled"]}),
        ("What to send", {"fields": ["on_wait", "remind_minutes", "on_end", "with_arguments"]}),
    ]
    list_display = ["name", "service", "agents", "switched", "latest_delivery"]
    list_select_related = ["agent"]
    ordering = ["name"]
    actions = ["send_test"]

    has_add_permission = OperatorAdmin.has_view_permission
    has_change_permission = has_delete_permission = has_add_permission

    def service(self, channel: Channel) -> str:
        return channel.kind.capitalize()

    def agents(self, channel: Channel) -> str:
        return name_of(channel.agent) if channel.agent else "Every agent"

    @admin.display(ordering="enabled")
    def switched(self, channel: Channel) -> str:
        """In words, since a green tick would read as "it works"."""
        return "On" if channel.enabled else "Off"

    def latest_delivery(self, channel: Channel) -> str:
        if channel.unreadable:
            return f"Nothing can be sent. {OTHER_KEY}"
        latest = channel.deliveries.defer("items").order_by("-id").first()
        return f"{latest.get_state_display()}. {latest.error}" if latest else "None yet"

    def save_model(self, request: HttpRequest, obj: Channel, form: Any, change: bool) -> None:
        actions.save_channel(obj, acting_user=actor_for(request))
        if form.new_secret:
            self.message_user(request, f"Copy the signing secret now, once: {form.new_secret}")
        if obj.kind == ChannelKind.SLACK and not obj.with_arguments:
            advice = "Its messages have no buttons until it includes a call's arguments."
            self.message_user(request, advice, messages.WARNING)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Its deliveries go with it, though nobody may delete one by itself."""
        return [str(channel) for channel in objs], {"channels": len(objs)}, set(), []

    def delete_model(self, request: HttpRequest, obj: Channel) -> None:
        actions.delete_channel(obj, acting_user=actor_for(request))

    @admin.action(description="Send a test", permissions=["change"])
    def send_test(self, request: HttpRequest, channels: QuerySet[Channel]) -> None:
        for channel in channels:
            try:
                actions.send_test(channel, acting_user=actor_for(request))
                self.message_user(request, f"{channel}: the test was sent.")
            except NotSent as error:
                self.message_user(request, f"{channel}: {error}", messages.ERROR)


@admin.register(Delivery)
class DeliveryAdmin(OperatorAdmin):
    fields = list_display = ("created_at", "channel", "event", "state", "attempts", "error")
    list_filter = ["state", "channel"]
    list_select_related = ["channel"]
    ordering = ["-id"]


@admin.register(SlackLink)
class SlackLinkAdmin(OperatorAdmin):
    """An operator can end a link. Only its own two sides can make one."""

    fields = list_display = ("user", "name", "member", "team", "created_at")
    list_select_related = ["user"]
    ordering = ["user__username"]

    has_delete_permission = OperatorAdmin.has_view_permission

    def delete_model(self, request: HttpRequest, obj: SlackLink) -> None:
        links.unlink(obj, acting_user=actor_for(request))
