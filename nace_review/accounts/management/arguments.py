from django.contrib.auth.models import User
from django.core.management import CommandError


def user_named(name: str) -> User:
    try:
        return User.objects.get(username=name)
    except (User.DoesNotExist, UnicodeError):
        raise CommandError(f"There is no user named {name!r}. See `users add`.") from None
