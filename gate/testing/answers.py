"""Full System One answers from the short values that a test gives."""

from __future__ import annotations

from typing import Any


def gate_answers(
    risk: float = 0.0, destructive: float = 0.0, matches_request: float = 1.0
) -> dict[str, Any]:
    """Answers to the gate's three questions. `risk` runs from 0 to 1, as in a verdict."""
    return {"risk": risk * 4, "destructive": destructive, "matches_request": matches_request}


def _confidence(probabilities: dict[str, float]) -> float:
    chance = 1 / len(probabilities)
    return 1.0 if chance == 1 else max(0.0, (max(probabilities.values()) - chance) / (1 - chance))


def full_answer(question: dict[str, Any], value: Any) -> Any:
    """Expand a probability, a level, a label, or probabilities by label. None is the lowest."""
    if isinstance(value, dict) and "type" in value:
        return value
    kind, criteria = question["type"], question.get("criteria") or ()
    if kind == "noul":
        return {"type": kind, "noul": 0.0 if value is None else value}
    if kind == "choice":
        given = value if isinstance(value, dict) else {value or next(iter(criteria)): 1.0}
        spread = dict.fromkeys(criteria, 0.0) | given
        answer = {"choice": max(spread, key=spread.__getitem__)}
    else:
        level = value or 0.0
        spread = {str(i): max(0.0, 1 - abs(level - i)) for i in range(len(criteria))}
        answer = {"score": level, "legend": criteria}
    return {"type": kind, **answer, "confidence": _confidence(spread), "probabilities": spread}
