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
from gate.judges.encoder import shared_encoder
from gate.judges.evaluation.fitting import fit
from gate.judges.evaluation.promotion import train
from gate.judges.evaluation.records import read_records
from gate.judges.evaluation.report import report
from gate.judges.evaluation.trials import trial_of
from gate.judges.evaluation.validation import cross_validate
from gate.judges.judge import Judge
from gate.training import CannotTrain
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
        evaluate.add_argument(
            "--after", metavar="EARLIER", type=Path, help="first learn from these labelled calls"
        )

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
            raise
        except OSError as error:
            raise CommandError(f"Can't write {error.filename}: {error.strerror}.") from None

    def evaluate(
        self, *, file: Path, agent: str | None, after: Path | None, as_json: bool, **_: Any
    ) -> None:
        policy = _agent_named(agent).live_policy if agent else Policy()
        records, judge = read_records(file), _judge()
        learning: dict[str, Any] = {}
        if after:
            policy, learning = _taught(policy, after, judge)
        pool = ThreadPoolExecutor(settings.JUDGE_CONCURRENCY if judge else 1)
        try:
            trials = list(
                _progress(
                    pool.map(partial(trial_of, policy=policy, judge=judge), records), len(records)
                )
            )
        finally:
            pool.shutdown(cancel_futures=True)
        result = report(trials, judge.name) if judge else report(trials) | _encoder_state()
        self._show(result | learning, as_json)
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
        result = train(records, live, _judge(), _progress)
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
        records, encoder = read_records(file), shared_encoder().wait()
        if output:
            _write(output, [_pretty(fit(records, encoder).to_json())])
            self.stderr.write(f"Wrote {output}", style_func=str)
        if not output or len({record.source for record in records}) > 1:
            self._show(cross_validate(records, encoder) | _encoder_state(), as_json)

    def _show(self, result: dict[str, Any], as_json: bool) -> None:
        self.stdout.write(_pretty(result) if as_json else "\n".join(figures.report_lines(result)))


def _judge() -> Judge | None:
    """With none, it waits for the encoder, so that every call is scored alike."""
    if (judge := configured_judge()) is None:
        shared_encoder().wait()
    return judge


def _encoder_state() -> dict[str, Any]:
    return {"no_encoder": shared_encoder().why_not or None}


def _taught(live: Policy, file: Path, judge: Judge | None) -> tuple[Policy, dict[str, Any]]:
    """The policy that `train` would propose. With no winner, a team would keep the live one."""
    try:
        learnt = train(read_records(file), live, judge, _progress)["policy"]
    except CannotTrain as error:
        return live, {"learnt": None, "not_learnt": str(error)}
    return Policy.model_validate(dict(live) | learnt), {"learnt": learnt, "not_learnt": None}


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
