"""Evidence as people may see it: with the origins of the real values, and no secret."""

from __future__ import annotations

from dataclasses import replace

from gate.core.call import Call
from gate.core.scene import Scene
from gate.evidence import Evidence, Finding, Origin, trace
from gate.evidence.findings import Path
from gate.judges.judge import masked
from gate.masking.masker import MASK, Masker

_LEAST_TRUSTED_FIRST = (
    *(Origin.UNCHECKED, Origin.TOOL, Origin.INPUT),
    *(Origin.MODEL, Origin.SYSTEM, Origin.USER),
)


def masked_evidence(real: Evidence, call: Call, scene: Scene, masker: Masker) -> Evidence:
    """Passages are quoted from masked text, since a quotation could end inside a secret."""
    args = masker.args(call.name, call.args)
    messages = [masked(message, masker) for message in scene]
    if args == call.args and messages == list(scene):
        return real
    shown = trace(args, messages)
    same = {(f.steps, f.value): f for f in real.findings}
    under: dict[Path, list[Finding]] = {}
    for finding in real.findings:
        for depth in range(len(finding.steps) + 1):
            under.setdefault(finding.steps[:depth], []).append(finding)

    def corrected(finding: Finding) -> Finding:
        # One mask looks like any other, so where it was found says nothing.
        truth = same.get((finding.steps, finding.value))
        if truth is None:
            there = under.get(finding.steps, [])
            alike = [f for f in there if (f.kind, f.inside) == (finding.kind, finding.inside)]
            unknown = replace(finding, origin=Origin.MODEL, tool="")
            truth = min(alike or there or [unknown], key=_trust)
        if MASK in finding.value or truth.origin is not finding.origin:
            finding = replace(finding, passage=None, message=None, tool=truth.tool)
        return replace(finding, origin=truth.origin, in_sentence=truth.in_sentence)

    return replace(shown, findings=tuple(map(corrected, shown.findings)))


def _trust(finding: Finding) -> int:
    return _LEAST_TRUSTED_FIRST.index(finding.origin)
