from argparse import ArgumentParser
from datetime import timedelta
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.utils import timezone

from nace_review.accounts import actions
from nace_review.accounts.actor import SYSTEM
from nace_review.accounts.management.arguments import user_named
from nace_review.agents.actions import create_agent_token

MAX_DAYS = 3650


class Command(BaseCommand):
    help = "Create an API token. It is printed once, alone, and only its hash is kept."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        create = parser.add_subparsers(dest="verb", required=True).add_parser("create")
        holder = create.add_mutually_exclusive_group(required=True)
        holder.add_argument("--user", metavar="NAME", help="act as this person")
        holder.add_argument("--agent", metavar="SLUG", help="act as this outside agent")
        create.add_argument("--name", default="", help="what the token is for")
        create.add_argument("--days", type=int, help="expire after this many days")

    def handle(
        self, *, user: str | None, agent: str | None, days: int | None, **options: Any
    ) -> None:
        if days is not None and not 0 < days <= MAX_DAYS:
            raise CommandError(f"--days must be from 1 to {MAX_DAYS}.")
        terms = {
            "name": options["name"],
            "expires_at": timezone.now() + timedelta(days) if days else None,
            "acting_user": SYSTEM,
        }
        if user is not None:
            self.stdout.write(actions.create_token(user=user_named(user), **terms))
        else:
            self.stdout.write(create_agent_token(agent or "", **terms))
