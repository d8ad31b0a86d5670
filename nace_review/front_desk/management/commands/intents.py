"""`nace-review intents`: measure a catalogue of intents, or train one."""

from __future__ import annotations

import json
from argparse import ArgumentParser
from itertools import count
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError

from gate.core.text import escaped
from gate.errors import GateError
from gate.intents import Catalogue, IntentClassifier
from gate.intents.evaluation import evaluate
from gate.intents.records import as_json, naming, read_candidate, read_records
from gate.intents.training import IntentTrainer, taught
from nace_review.accounts.actor import SYSTEM
from nace_review.agents.models import Agent, AgentKind
from nace_review.front_desk import actions
from nace_review.front_desk.catalogues import as_record, live_catalogue

_FIGURES = {
    "exact_set": "Exact set",
    "exact_set_single": "  with one intent",
    "exact_set_several": "  with several",
    "exact_set_out_of_scope": "  out of scope",
    "exact_set_when_sure": "  when sure",
    "macro_f1": "Macro-F1",
    "unsure": "Unsure",
    "threshold": "Threshold",
}


class Command(BaseCommand):
    help = "Measure a catalogue of intents on labelled requests, or train one on them."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        file: dict[str, Any] = {"metavar": "FILE", "type": Path}
        measure = verbs.add_parser("evaluate", help="classify labelled requests")
        measure.add_argument("file", help="labelled requests, JSON Lines", **file)
        learn = verbs.add_parser("train", help="save a catalogue that beats the one given")
        learn.add_argument("file", nargs="?", help="default: the front desk's answers", **file)
        learn.add_argument("--output", "--out", "-o", help="default: in the data folder", **file)
        learn.add_argument("--baseline-only", action="store_true", help="only check and measure")
        learn.add_argument("--force", action="store_true", help="keep it even if it is no better")
        for verb in (measure, learn):
            known = verb.add_mutually_exclusive_group(required=verb is measure)
            known.add_argument("--examples", help="labelled requests to start from", **file)
            known.add_argument("--candidate", help="a file that `intents train` wrote", **file)
            known.add_argument("--agent", metavar="SLUG", help="a front desk")
            verb.add_argument("--json", dest="as_json", action="store_true", help="print JSON")

    def needs_database(self, *, agent: str | None = None, **_: Any) -> bool:
        return bool(agent)

    def handle(self, *, verb: str, file: Path | None, as_json: bool, **options: Any) -> None:
        try:
            known = _catalogue(**options)
            if verb == "evaluate":
                assert file and known
                records = read_records(file)
                report = evaluate(IntentClassifier(known), records)
            else:
                report = _train(file, known, **options)
        except GateError as error:
            raise CommandError(escaped(str(error))) from None
        self.stdout.write(json.dumps(report, indent=2) if as_json else _table(report))


def _desk(slug: str) -> Agent:
    if desk := Agent.objects.filter(slug=slug, kind=AgentKind.FRONT_DESK).first():
        return desk
    raise CommandError(f"There is no front desk {slug!r}.")


def _catalogue(
    examples: Path | None, candidate: Path | None, agent: str | None, **_: Any
) -> Catalogue | None:
    if examples:
        records = read_records(examples)
        return taught(naming(records), records)
    if candidate:
        return read_candidate(candidate)
    return live_catalogue(_desk(agent)) if agent else None


def _train(file: Path | None, known: Catalogue | None, **options: Any) -> dict[str, Any]:
    if file:
        records = read_records(file)
    elif options["agent"]:
        records = list(map(as_record, _desk(options["agent"]).examples.select_related("intent")))
    else:
        raise CommandError("Give a file of labelled requests, or a front desk with --agent.")
    trainer = IntentTrainer(naming(records, known), force=options["force"])
    if options["baseline_only"]:
        return {"baseline": trainer.baseline(trainer.split(records).held_out)}
    if file:
        artifact = trainer.train(records)
        saved = f"Saved as {_save(artifact, options['output'])}."
    else:
        done = actions.train(_desk(options["agent"]), acting_user=SYSTEM, force=options["force"])
        artifact, saved = done.artifact, f"Version {done.number} is live."
        if options["output"]:
            _save(artifact | {"catalogue": as_json(live_catalogue(done.desk))}, options["output"])
    return {key: value for key, value in artifact.items() if key != "catalogue"} | {"saved": saved}


def _save(artifact: dict[str, Any], path: Path | None) -> Path:
    numbered = (settings.DATA_DIR / "intents" / f"candidate-{n}.json" for n in count(1))
    path = path or next(each for each in numbered if not each.exists())
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(artifact, indent=2) + "\n")
    except OSError as error:
        raise CommandError(f"Can't write {path}: {error.strerror}.") from None
    return path


def _table(report: dict[str, Any]) -> str:
    sides = {name: report[name] for name in ("baseline", "candidate") if name in report}
    columns = list(sides.values()) or [report]
    lines = [f"{columns[0]['requests']:,} requests".ljust(24) + "".join(f"{s:>11}" for s in sides)]
    for key, label in _FIGURES.items():
        cells = ("-" if each[key] is None else f"{each[key]:.2f}" for each in columns)
        lines.append(f"{label:<24}" + "".join(f"{cell:>11}" for cell in cells))
    lines += ["", f"{'Intent':<24}{'precision':>11}{'recall':>11}{'F1':>11}{'requests':>11}"]
    for name, each in columns[-1]["intents"].items():
        scores = "".join(f"{each[key]:>11.2f}" for key in ("precision", "recall", "f1"))
        lines.append(f"{escaped(name):<24}{scores}{each['support']:>11}")
    return "\n".join([*lines, *(["", report["saved"]] if "saved" in report else [])])
