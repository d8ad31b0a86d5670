import json
import os
from argparse import ArgumentParser
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import transaction
from django.urls import reverse
from tqdm import tqdm

from gate.core.policy import Policy
from gate.core.text import escaped
from gate.errors import GateError
from gate.judges.evaluation.fitting import fit
from gate.judges.evaluation.promotion import train
from gate.judges.evaluation.records import read_records
from gate.judges.evaluation.report import report
from gate.judges.evaluation.trials import trial_of
from gate.judges.evaluation.validation import cross_validate
from nace_review.accounts import links
from nace_review.accounts.actor import SYSTEM
from nace_review.agents.models import Agent
from nace_review.judging import actions, figures, labels
from nace_review.ledger.judge import configured_judge

T = TypeVar("T")


class Command(BaseCommand):
    help = "Measure the judge on labelled calls, export the team's own, or train on them."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        file: dict[str, Any] = {
            "metavar": "FILE",
            "type": Path,
            "help": "labelled calls, JSON Lines",
        }
        output: dict[str, Any] = {"metavar": "PATH", "type": Path}

        evaluate = verbs.add_parser("evaluate", help="run labelled calls through the gate")
        evaluate.add_argument("file", **file)
        evaluate.add_argument("--agent", metavar="SLUG", help="use its policy, not the default")

        export = verbs.add_parser("export", help="write the team's decided calls")
        export.add_argument("--agent", metavar="SLUG", help="only this agent's")
        export.add_argument("--output", "-o", help="default: standard output", **output)

        learn = verbs.add_parser("train", help="propose a policy that beats the live one")
        learn.add_argument(
            "file", metavar="FILE", type=Path, nargs="?", help="default: the team's decisions"
        )
        learn.add_argument("--agent", metavar="SLUG", help="whose policy and decisions")
        learn.add_argument("--output", "-o", help="default: in the data folder", **output)

        refit = verbs.add_parser("fit", help="cross-validate the local model and rebuild weights")
        refit.add_argument("file", **file)
        refit.add_argument("--output", "-o", help="where to write the weights", **output)

        for verb in (evaluate, learn, refit):
            verb.add_argument("--json", dest="as_json", action="store_true", help="print JSON")

    def needs_database(self, *, verb: str, agent: str | None = None, **_: Any) -> bool:
        return verb in ("export", "train") or bool(agent)

    def handle(self, *, verb: str, **options: Any) -> None:
        file, output = options.get("file"), options.get("output")
        if file and output and file.resolve() == output.resolve():
            raise CommandError(f"--output would replace the labelled calls in {file}.")
        try:
            getattr(self, verb)(**options)
        except GateError as error:
            raise CommandError(escaped(str(error))) from None
        except BrokenPipeError:
            raise SystemExit(1) from None
        except OSError as error:
            raise CommandError(f"Can't write {error.filename}: {error.strerror}.") from None

    def evaluate(self, *, file: Path, agent: str | None, as_json: bool, **_: Any) -> None:
        policy = _agent_named(agent).live_policy if agent else Policy()
        records, judge = read_records(file), configured_judge()
        pool = ThreadPoolExecutor(settings.JUDGE_CONCURRENCY if judge else 1)
        try:
            trials = pool.map(partial(trial_of, policy=policy, judge=judge), records)
            result = report(list(_progress(trials, total=len(records))))
        finally:
            pool.shutdown(cancel_futures=True)
        self._show(result, as_json)
        if failures := result["judge_failures"]:
            cause = escaped(result["commonest_failure"])
            self.stderr.write(f"The judge failed on {failures} calls, which count as held: {cause}")

    def export(self, *, agent: str | None, output: Path | None, **_: Any) -> None:
        agents = [_agent_named(agent)] if agent else Agent.with_removed.all()
        lines = (json.dumps(r.to_json()) + "\n" for each in agents for r in labels.records_of(each))
        if output:
            _write(output, lines, mode=0o600)
        else:
            self.stdout.writelines(lines)

    def train(
        self, *, file: Path | None, agent: str | None, output: Path | None, as_json: bool, **_: Any
    ) -> None:
        chosen = _agent_named(agent) if agent else _obvious_agent(from_file=bool(file))
        records = read_records(file) if file else labels.records_of(chosen) if chosen else []
        live = chosen.live_policy if chosen else Policy()
        result = train(records, live, configured_judge(), _progress)
        with transaction.atomic():
            candidate = actions.propose(result, chosen, acting_user=SYSTEM)
            output = output or settings.DATA_DIR / "candidates" / f"candidate-{candidate.pk}.json"
            _write(output, [_pretty(candidate.artifact)])
        if as_json:
            self.stdout.write(_pretty(candidate.artifact))
            return
        self.stdout.write(f"{candidate.comparison.headline}.\n{candidate.comparison.uncertainty}")
        if candidate.comparison.exempt:
            self.stdout.write(candidate.comparison.exempt_note)
        self.stdout.write(f"\n  {'On the held-out calls':<44}{'live':>12}{'candidate':>12}")
        for label, before, after in figures.compared(result["evaluations"]):
            self.stdout.write(f"  {label:<44}{before:>12}{after:>12}")
        page = links.address() + reverse("candidate", args=[candidate.pk])
        self.stdout.write(f"\nWrote {output}\nNothing changes until an operator applies it: {page}")

    def fit(self, *, file: Path, output: Path | None, as_json: bool, **_: Any) -> None:
        records = read_records(file)
        if output:
            _write(output, [_pretty(fit(records).to_json())])
            self.stderr.write(f"Wrote {output}", style_func=str)
        if not output or len({record.source for record in records}) > 1:
            self._show(cross_validate(records), as_json)

    def _show(self, result: dict[str, Any], as_json: bool) -> None:
        self.stdout.write(_pretty(result) if as_json else "\n".join(figures.report_lines(result)))


def _agent_named(slug: str) -> Agent:
    agent = Agent.objects.filter(slug=slug).first()
    if agent is None:
        raise CommandError(f"There is no agent {slug!r}.")
    return agent


def _obvious_agent(*, from_file: bool) -> Agent | None:
    """The only agent, or the only one with decisions to learn from."""
    agents = Agent.objects.all()
    if not from_file:
        agents = agents.filter(pk__in=labels.labelled_calls().values("agent"))
        if len(agents) > 1:
            slugs = ", ".join(agent.slug for agent in agents)
            raise CommandError(f"Each agent has its own policy. Name one with --agent: {slugs}.")
    return agents[0] if len(agents) == 1 else None


def _progress(items: Iterable[T], total: int | None = None) -> Iterable[T]:
    """A bar on standard error, if that is a terminal."""
    return tqdm(items, total=total, unit=" calls", disable=None, leave=False)


def _pretty(value: Any) -> str:
    return json.dumps(value, indent=2) + "\n"


def _write(path: Path, lines: Iterable[str], mode: int = 0o666) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", encoding="utf-8", opener=partial(os.open, mode=mode)) as file:
        file.writelines(lines)
