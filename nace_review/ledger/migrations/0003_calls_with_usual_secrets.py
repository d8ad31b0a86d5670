from itertools import islice
from typing import Any

from django.db import migrations
from django.db.models import TextField
from django.db.models.functions import Concat

from gate.masking.credentials import WORDS
from gate.masking.masker import USUAL, Masker


def mark_calls(apps: Any, schema_editor: Any) -> None:
    """Only a thread with a marked call is searched for that call's secrets when it is shown."""
    calls = apps.get_model("ledger", "Call").objects
    text = Concat("args", "edited_args", output_field=TextField())
    likely = calls.alias(text=text).filter(text__iregex=WORDS)
    rows = likely.only("name", "args", "edited_args", "secret").iterator(200)
    while batch := list(islice(rows, 200)):
        by_patterns: dict[tuple[str, ...], list[Any]] = {}
        for call in batch:
            masker = Masker(call.secret)
            masker.marked(call.name, [call.args, call.edited_args])
            if USUAL in masker.patterns:
                by_patterns.setdefault(masker.patterns, []).append(call.id)
        for patterns, ids in by_patterns.items():
            calls.filter(id__in=ids).update(secret=list(patterns))
            drop_passages(apps, ids)


def drop_passages(apps: Any, call_ids: list[Any]) -> None:
    """A passage may have been cut in mid-secret, where no masker would find it."""
    briefs = apps.get_model("ledger", "Brief").objects.filter(call__in=call_ids)
    for brief in briefs.exclude(evidence=None).only("evidence"):
        for finding in brief.evidence["findings"]:
            finding["passage"] = None
        brief.save(update_fields=["evidence"])


class Migration(migrations.Migration):
    dependencies = [("ledger", "0002_decisions")]

    operations = [migrations.RunPython(mark_calls, migrations.RunPython.noop)]
