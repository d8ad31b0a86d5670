import sys
from argparse import ArgumentParser
from getpass import getpass
from typing import Any

from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.management import BaseCommand, CommandError

from nace_review.accounts import actions
from nace_review.accounts.actor import SYSTEM
from nace_review.accounts.management.arguments import user_named
from nace_review.accounts.roles import Role
from nace_review.errors import Invalid


class Command(BaseCommand):
    help = "Add a person, set their roles, or print a link that sets their password."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        add = verbs.add_parser("add", help="add a person")
        roles = verbs.add_parser("roles", help="replace a person's roles and reviewer groups")
        link = verbs.add_parser("link", help="print a one-time link that sets a password")
        for verb in (add, roles, link):
            verb.add_argument("name")
        for verb in (add, roles):
            choices = [role.value for role in Role]
            verb.add_argument("--role", action="append", default=[], choices=choices)
            verb.add_argument("--group", action="append", default=[], help="a reviewer group")
        add.add_argument("--email", default="")
        add.add_argument(
            "--password-stdin", action="store_true", help="read the password from there"
        )

    def handle(self, *, verb: str, name: str, **options: Any) -> None:
        if verb == "add":
            self.add(name, options)
        elif verb == "roles":
            groups = options["role"] + options["group"]
            actions.set_groups(user_named(name), groups, acting_user=SYSTEM)
            self.stdout.write(f"{name} now has: {', '.join(groups) or 'no role'}")
        else:
            self.stdout.write(actions.issue_password_link(user_named(name), acting_user=SYSTEM))

    def add(self, name: str, options: dict[str, Any]) -> None:
        password = self.read_password(from_stdin=options["password_stdin"])
        if password is not None:
            try:
                validate_password(password, User(username=name))
            except ValidationError as error:
                raise Invalid({"password": " ".join(error.messages)}) from None
        groups = options["role"] + options["group"]
        user = actions.add_user(
            name, groups, password=password, email=options["email"], acting_user=SYSTEM
        )
        self.stdout.write(f"Added {name}, with: {', '.join(groups) or 'no role'}")
        if password is None:
            link = actions.issue_password_link(user, acting_user=SYSTEM)
            self.stdout.write(f"This one-time link sets their password: {link}")

    def read_password(self, *, from_stdin: bool) -> str | None:
        if from_stdin:
            return sys.stdin.readline().rstrip("\r\n")
        if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
            return None
        password = getpass("Password (leave empty to get a link instead): ")
        if password and password != getpass("Again: "):
            raise CommandError("The two passwords differ.")
        return password or None
