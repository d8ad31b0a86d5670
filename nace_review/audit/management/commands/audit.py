import re
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from django.core.management import BaseCommand, CommandError

from nace_review.audit import chain


def head_hash(text: str) -> str:
    if not re.fullmatch("[0-9a-f]{64}", head := text.strip().lower()):
        raise ArgumentTypeError("a head is 64 hexadecimal digits")
    return head


class Command(BaseCommand):
    help = "Check that no entry of the audit log was altered, removed or reordered."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        verify = parser.add_subparsers(dest="verb", required=True).add_parser("verify")
        verify.add_argument("--head", type=head_hash, help="a head that an earlier check printed")

    def handle(self, *, head: str | None, **options: Any) -> None:
        try:
            now = chain.verify(head or "")
        except chain.Broken as fault:
            raise CommandError(f"The audit log is not intact. {fault}") from None
        self.stdout.write(f"The audit log is intact. Entries: {now.entries:,}\nHead: {now.hash}")
