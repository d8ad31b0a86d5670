"""What a run's past adds to a call's kind: where its shell may be, and which page is open."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from gate.core.call import Call
from gate.core.ledger import Execution
from gate.core.policy import Policy
from gate.core.scene import Scene
from gate.kinds import kind_of, known_kind
from gate.kinds.browser import Browser
from gate.kinds.http import host_or_nothing
from gate.kinds.shell import Shell
from nace_review.ledger.call_history import CallHistory

_SHELL_CHANGED = "an earlier line may have moved the shell, or changed what a name means to it"


def situated(call: Call, policy: Policy, scene: Scene, history: CallHistory) -> Call:
    kind = kind_of(call, policy)
    if isinstance(kind, Browser):
        return replace(call, site=host_or_nothing(kind.look(scene)["page"]))
    if isinstance(kind, Shell) and not (call.stateless or call.doubt):
        for row in history.shell_changes(call.name):
            if row.execution != Execution.NOT_RUN and changes_shell(row.as_call(), policy):
                return replace(call, doubt=_SHELL_CHANGED)
    return call


def changes_shell(call: Call, policy: Policy) -> bool:
    kind = known_kind(call, policy)
    return isinstance(kind, Shell) and kind.changes_shell


def seen_by(call: Call, policy: Policy, scene: Scene) -> dict[str, Any] | None:
    kind = kind_of(call, policy)
    return (kind and kind.look(scene)) or None
