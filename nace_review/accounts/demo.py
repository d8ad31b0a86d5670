"""The accounts that `serve --demo` offers."""

from django.contrib.auth.models import User
from django.utils.crypto import salted_hmac

from nace_review.accounts import actions, links
from nace_review.accounts.actor import SYSTEM
from nace_review.accounts.roles import Role

NAME = "demo"
COLLEAGUE = "colleague"  # for the call that needs two approvers


def ways_in() -> list[str]:
    # Made from this installation's secret key, so it is the same at each start and nowhere else.
    password, second = (
        salted_hmac(__name__, name, algorithm="sha256").hexdigest()[:20]
        for name in (NAME, COLLEAGUE)
    )
    user = User.objects.filter(username=NAME).first()
    known = user is None or user.check_password(password)
    user = user or actions.add_user(NAME, Role, password=password, acting_user=SYSTEM)
    colleague = User.objects.filter(username=COLLEAGUE).first() or actions.add_user(
        COLLEAGUE, [Role.REVIEWER], password=second, acting_user=SYSTEM
    )
    return [
        "",
        f"  Sign in:   {links.one_time_link('enter', user, links.sign_in_tokens)}",
        "             The link works once. Or, with all three roles:",
        f"  Username:  {NAME}",
        f"  Password:  {password if known else '(the one that you chose)'}",
        *(
            [f"  A second approver: {COLLEAGUE}, with {second}"]
            if colleague.check_password(second)
            else []
        ),
        "",
        "Ctrl-C stops everything.",
    ]
