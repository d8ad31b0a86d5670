"""Mails a password link to whoever asks for one."""

import logging
from datetime import timedelta
from typing import Any

from django.contrib.auth.models import User
from django.core import mail
from django.db import transaction
from django.template.loader import render_to_string
from django.utils import timezone

from nace_review.accounts import links
from nace_review.accounts.models import PasswordLink

PAUSE = timedelta(minutes=5)  # between messages, so that the form cannot flood a mailbox
log = logging.getLogger(__name__)


def mail_links(address: str) -> bool:
    """False if the mail server can't be used. That says nothing of who has an account."""
    try:
        with mail.get_connection() as server:
            for user in User.objects.filter(email__iexact=address, is_active=True):
                # An invited person has yet to sign in. One who uses single sign-on gets no link.
                if user.has_usable_password() or not user.last_login:
                    _mail_link(user, server)
    except OSError as error:
        log.error("The mail server can't be used: %.300s", error)
        return False
    return True


def _mail_link(user: User, server: Any) -> None:
    """If the message is refused, the earlier link stands and a retry need not wait."""
    latest = PasswordLink.objects.filter(user=user)
    try:
        with transaction.atomic():
            User.objects.select_for_update(no_key=True).get(pk=user.pk)
            if latest.filter(mailed_at__gt=timezone.now() - PAUSE).exists():
                return
            context = {"user": user, "link": links.new_password_link(user)}
            latest.update(mailed_at=timezone.now())
            subject = render_to_string("accounts/reset_subject.txt", context).strip()
            body = render_to_string("accounts/reset_email.txt", context)
            mail.send_mail(subject, body, None, [user.email], connection=server)
    except OSError as error:
        log.error("The password link for %s was not sent: %.300s", user.username, error)
