import getpass
from argparse import ArgumentParser, ArgumentTypeError
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError

from gate.core.text import counted, escaped
from gate.core.values import as_text, clip
from nace_review.accounts.actor import SYSTEM, Actor, actor_of
from nace_review.accounts.management.arguments import user_named
from nace_review.agents.models import Agent
from nace_review.errors import Conflict
from nace_review.policies import actions, keys, reading, replay, writing

DEFAULT_FILE = Path("nace-policy.yaml")


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError("use a whole number above 0")
    return int(text)


class Command(BaseCommand):
    help = "Keep policy as a YAML file: write it, try it on recorded calls, and make it live."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        init = verbs.add_parser("init", help="write the live policies, with suggested rules")
        plan = verbs.add_parser("plan", help="show the difference, and replay it")
        apply = verbs.add_parser(
            "apply", help="make the file live, unless the live policy has moved"
        )
        for verb in (init, plan, apply):
            verb.add_argument(
                "file", nargs="?", type=Path, default=DEFAULT_FILE, help="default: %(default)s"
            )
            verb.add_argument("--agent", metavar="SLUG", help="only this agent")
        init.add_argument("--force", action="store_true", help="overwrite the file")
        plan.add_argument(
            "--last",
            type=positive,
            default=replay.LATEST,
            metavar="N",
            help="calls to replay for each agent, besides refused ones (default: %(default)s)",
        )
        apply.add_argument("--user", metavar="NAME", help="the operator to name as the author")
        apply.add_argument("--note", help="why, such as a commit's id")

    def handle(self, *, verb: str, file: Path, agent: str | None, **options: Any) -> None:
        if verb == "init":
            return self._init(file, agent, options["force"])
        proposals = [each for each in reading.read(file) if agent in (None, each.agent.slug)]
        if agent and not proposals:
            raise CommandError(f"{file} has no agent {agent!r}.")
        for warning in (warning for each in proposals for warning in each.warnings):
            self._say(f"Warning: {warning}")
        if verb == "plan":
            return self._plan(file, proposals, options["last"])
        return self._apply(file, proposals, options["user"], options["note"])

    def _init(self, file: Path, slug: str | None, force: bool) -> None:
        agents = [
            each for each in Agent.objects.select_related("policy") if slug in (None, each.slug)
        ]
        if not agents:
            which = f"is no agent {slug!r}" if slug else "are no agents yet"
            raise CommandError(f"There {which}. See `agents sync`.")
        text = writing.file_text(agents)
        try:
            with file.open("w" if force else "x", encoding="utf-8") as opened:
                opened.write(text)
        except FileExistsError:
            raise CommandError(f"{file} exists. Pass --force to overwrite it.") from None
        except OSError as error:
            raise CommandError(f"Cannot write {file}: {error.strerror}") from None
        for each in agents:
            actions.note_plan(each, each.live_policy, file)
        self._say(f"Wrote {file}, for {counted(len(agents), 'agent')}. Next: `policy plan`.")

    def _plan(self, file: Path, proposals: list[reading.FilePolicy], latest: int) -> None:
        changed = False
        for each in proposals:
            lines = keys.differences(each.agent.live_policy, each.policy)
            self._say(f"{each.agent.slug}, against {each.agent.policy or 'the default policy'}:")
            for kind, line in lines:
                self._say(f"  {'+' if kind == 'add' else '-'} {line}")
            if lines:
                self._report(replay.replay(each.agent, each.policy, latest))
            else:
                self._say("  No changes.")
            self._say(f"  Digest: {keys.fingerprint(each.policy)}")
            changed |= bool(lines)
            actions.note_plan(each.agent, each.policy, file)
        if changed:
            self._say("Nothing is live yet. Next: `policy apply`.")

    def _report(self, found: replay.Replay) -> None:
        scope = " (the latest, and every older one that a person refused)" if found.cut else ""
        self._say(f"  Replayed {counted(found.calls, 'call')}{scope}.")
        for loss in found.losses():
            self._say(f"  Warning: {loss}")
        if found.now_allowed or not found.losses():
            refused = f"{counted(found.now_allowed, 'call')} that a person rejected or edited"
            self._say(f"  {refused} would now be allowed{':' if found.now_allowed else '.'}")
        for call in found.now_allowed_shown:
            said = f": {clip(call.message, 100)}" if call.message else ""
            self._say(f"    {call.id}  {call.name} {clip(as_text(call.args), 120)}")
            self._say(f"      {call.status} by {call.decided_by}{said}")
        if more := found.now_allowed - len(found.now_allowed_shown):
            self._say(f"    and {more:,} more")
        self._say(
            f"  {counted(found.changed, 'ruling')} would change{':' if found.changed else '.'}"
        )
        for change in found.changes:
            tools = ", ".join(f"{name} {count:,}" for name, count in change.commonest)
            self._say(f"    {change.before} -> {change.after}: {change.count:,} ({tools})")
        for note in found.notes():
            self._say(f"  {note}")

    def _apply(
        self, file: Path, proposals: list[reading.FilePolicy], user: str | None, note: str | None
    ) -> None:
        author = actor_of(user_named(user)) if user else _shell_user()
        try:
            versions = actions.apply_file(
                proposals, file, acting_user=author, note=note or f"From {file.name}."
            )
        except Conflict as error:
            raise CommandError(f"{error} Nothing was applied. Run `policy plan` first.") from None
        for version in versions:
            self._say(f"{version.agent.slug}: {version} is live.")
        for each in proposals:
            self._say(f"Digest of {each.agent.slug}: {keys.fingerprint(each.policy)}")
        if not versions:
            self._say("No changes: the file is what is live.")

    def _say(self, line: str) -> None:
        text = escaped(line).replace("\n", "\\n")
        encoding = getattr(self.stdout, "encoding", None) or "utf-8"
        self.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))


def _shell_user() -> Actor:
    with suppress(OSError, KeyError):  # a container's user may have no name
        return replace(SYSTEM, name=f"{getpass.getuser()[:100]} (command line)")
    return SYSTEM
