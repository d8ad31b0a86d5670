"""A Slack channel and its people, for tests that run in one process."""

import threading

from django.test import Client
from django.utils import timezone

from nace_review.notifications import actions
from nace_review.notifications.models import Channel, Delivery
from nace_review.notifications.slack import interactions
from tests.inbox.rows import hold
from tests.notifications.slack_stand_in import ROOM, SECRET, TOKEN, signed, submission, words


def add_channel(**fields):
    usual = {"url": TOKEN, "secret": SECRET, "conversation": ROOM, "with_arguments": True}
    return Channel.objects.create(name="approvals", kind="slack", **usual | fields)


def wait_for_replies():
    for thread in threading.enumerate():
        if thread.name == interactions.__name__:
            thread.join()


def code_of(user):
    browser = Client()
    browser.force_login(user)
    return browser.post("/account/slack/").context["code"]


class Workspace:
    def __init__(self, slack, make_user):
        self.slack, self.make_user, self.channel = slack, make_user, add_channel()

    def work(self):
        """One round, after every pause but one that Slack asked for."""
        Channel.objects.update(quiet_until=timezone.now())
        Delivery.objects.update(due_at=timezone.now())
        for channel in Channel.objects.all():
            actions.gather(channel.id)
            while actions.deliver_next(channel.id):
                pass

    def hold(self, *args, **fields):
        """A held call and its message."""
        call = hold(*args, **fields)
        self.work()
        return call, self.slack.messages[-1]

    def now(self, message):
        self.work()
        return next(each for each in self.slack.messages if each["ts"] == message["ts"])

    def send(self, payload, *, wait=True, **signing):
        body, headers = signed(payload, **signing)
        response = Client(enforce_csrf_checks=True).post(
            "/slack/actions/", body, headers.pop("Content-Type"), headers=headers
        )
        if wait:
            wait_for_replies()
        return response

    def press(self, message, action, member, **options):
        """What the person is then told in private, if anything."""
        before = len(self.slack.private)
        assert self.send(self.slack.press(message, action, member, **options)).status_code == 200
        told = self.slack.private[before:]
        assert all(each["user"] == member for each in told)
        return words(told)

    def submit(self, typed, member, **options):
        """Submits the latest dialog, and returns the error under its field, if any."""
        response = self.send(submission(self.slack.dialogs[-1], typed, member, **options))
        return "".join(response.json().get("errors", {}).values()) if response.content else ""

    def join(self, name, *roles):
        """An account, linked as a person would do it to the Slack user `name.upper()`."""
        user = self.make_user(name, *roles)
        self.press(self.hold()[1], "approve", name.upper())
        assert self.submit(code_of(user), name.upper()) == ""
        return user
