"""The runs that a run's page links to: its front desk's run, and that run's children."""

from __future__ import annotations

from typing import Any

from nace_review.accounts.actor import Actor
from nace_review.front_desk.models import Child
from nace_review.runs.access import RunScope
from nace_review.runs.models import Run


def tree_of(run: Run, actor: Actor) -> dict[str, Any] | None:
    """A run that the actor may not open is left out."""
    parent = Run.objects.filter(routing__children__run=run).select_related("agent").first() or run
    rows = Child.objects.filter(routing=parent.id).select_related("run__agent")
    scope = RunScope.of(actor)
    if not scope.sees(parent.agent_id, parent.starter_id):
        return None
    children = [c for c in rows if not c.run or scope.sees(c.run.agent_id, c.run.starter_id)]
    return {"parent": parent, "children": children} if children else None
