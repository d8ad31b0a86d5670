"""Responses, and the check that they answer what was asked."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.decisions import ClassifierResponse, Question
from pydantic import PrivateAttr, ValidationError

from gate.drex.errors import InvalidAnswer

_ROUNDING = 0.02  # hosts round probabilities, so sums and bounds are a little off


class DrexResponse(ClassifierResponse):
    evaluation_time_ms: float | None = None
    """The model's own time, if the host reports it."""

    elapsed_ms: float = 0.0
    """The whole exchange as the client saw it, retries included."""

    image_tokens: int | None = None
    """The part of `usage["input_tokens"]` that images took."""

    ignored_images: bool = False
    """A self-hosted server was sent images, and counted no tokens for them."""

    _raw: dict[str, Any] = PrivateAttr(default_factory=dict)

    @property
    def raw(self) -> dict[str, Any]:
        """The body as the host sent it. It is left out of dumps and traces."""
        return self._raw


def _within(value: object, top: float = 1.0) -> bool:
    # Written so that NaN, which fails every comparison, is out of range.
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= top


def _distribution_fault(answer: Any, offered: Iterable[Any]) -> str | None:
    probabilities = answer.probabilities
    if not probabilities.keys() <= set(offered):
        return "has a probability for an option that was not offered"
    if not all(map(_within, [answer.confidence, *probabilities.values()])):
        return "has a probability that is not between 0 and 1"
    if abs(sum(probabilities.values()) - 1) > _ROUNDING + 0.005 * min(len(probabilities), 20):
        return "has probabilities that do not add up to 1"
    return None


def _fault(question: Any, answer: Any) -> str | None:
    if answer is None:
        return "is missing"
    if getattr(answer, "type", None) != question.type:
        return f"is not a {question.type}"
    if question.type == "noul":
        return None if _within(answer.noul) else "is not between 0 and 1"
    if question.type == "choice":
        if answer.choice not in question.criteria:
            return "is a label that was not offered"
        return _distribution_fault(answer, question.criteria)
    if question.type == "score":
        levels = range(len(question.criteria))
        if sorted(answer.legend) != list(levels):
            return f"has {len(answer.legend)} levels, but the rubric has {len(levels)}"
        if not _within(answer.score, levels[-1]):
            return f"is not between 0 and {levels[-1]}"
        return _distribution_fault(answer, levels)
    return None


def check_answers(questions: Mapping[str, Question], response: ClassifierResponse) -> None:
    """Raise InvalidAnswer unless each question has an answer of its type, within its range."""
    for name, question in questions.items():
        if fault := _fault(question, response.answers.get(name)):
            raise InvalidAnswer(f"The answer to {name!r} {fault}.", request_id=response.request_id)


def _normal(answer: Any) -> Any:
    if isinstance(answer, dict) and isinstance(answer.get("legend"), list):
        return {**answer, "legend": dict(enumerate(answer["legend"]))}
    return answer


def read_response(
    content: bytes, questions: Mapping[str, Question], request_id: str | None, elapsed_ms: float
) -> DrexResponse:
    """Parse a 200's body strictly: "0.1" and true are not probabilities."""
    try:
        body = json.loads(content)
        answers, usage = body["answers"], body.get("usage") or {}
        fields = {
            "model": body.get("model"),
            "answers": {name: _normal(answers[name]) for name in questions if name in answers},
            "usage": {k: usage.get(k) for k in ("input_tokens", "output_tokens")}
            if usage
            else None,
            "image_tokens": usage.get("image_tokens"),
            "request_id": body.get("request_id") or request_id or body.get("id"),
            "evaluation_time_ms": body.get("evaluation_time_ms"),
            "elapsed_ms": elapsed_ms,
        }
        response = DrexResponse.model_validate_json(json.dumps(fields), strict=True)
        response._raw = body
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        where = ".".join(map(str, first["loc"][:2]))
        fault = f"The response's {where!r} is malformed ({first['type']})."
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        fault = "The response is not a System One answer. Check the base URL."
    else:
        check_answers(questions, response)
        return response
    raise InvalidAnswer(fault, 200, request_id)
