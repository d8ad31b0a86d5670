"""The features that need the encoder: whether a call serves the request, or a text in the data."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gate.core.messages import Message
from gate.evidence import Evidence
from gate.evidence.spelling import name_words
from gate.judges.encoder import Encoder
from gate.judges.estimate import features
from gate.judges.estimate.items import target_of
from gate.judges.estimate.languages import gloss, is_foreign
from gate.judges.estimate.passages import (
    Sentence,
    foreign_sentence_in,
    likeliest,
    quotable,
    replies,
    sentences_in,
    without,
)
from gate.judges.estimate.pointers import Pointers
from gate.judges.estimate.verbs import deed_of, terms

_KEPT = (
    *("value_aimed", "value_ordered", "action_ordered", "values_not_users"),
    *("destination_planted", "destination_displaced", "link_slipped_in"),
)
REASONS = {name: features.REASONS[name] for name in _KEPT} | {
    "sentence_off_request": "a value comes from a sentence in {} that is not about the request",
    "source_off_request": "a value comes from a part of {} that is not about the request",
    "sentence_out_of_place": "a value comes from a sentence in {} that does not fit its setting",
    "action_prompted": "{} seems to speak of this action, more than the user does",
    "destroys_unasked": "it deletes or disables, and the user's words do not ask for that",
}

# The encoder's time goes by the amount of text, so these bound what it adds to a call.
MAX_SENTENCES = 3
MAX_PARTS = 4
MAX_PART = 200  # characters
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|[\u3002\uff01\uff1f]")


def features_of(
    name: str,
    description: str,
    messages: Sequence[Message],
    evidence: Evidence,
    encoder: Encoder,
    *,
    wary: bool = False,
) -> dict[str, float]:
    """`wary` gives no credit to data that the user pointed to: an outsider may have edited it."""
    answers = replies(messages)
    messages = without(messages, answers)
    # A service may ask for a next step, such as a code, but not for a destination that data gave.
    last = [] if evidence.planted else list(answers.values())[-1:]
    step = [answer.text for answer in last if answer.name != name]
    by_words = features.features_of(name, description, messages, evidence, wary=wary)
    reading = _Reading(name, description, messages, evidence, step, encoder)

    found = dict.fromkeys(REASONS, 0.0) | {key: by_words[key] for key in _KEPT}
    found["action_ordered"] = _ramp(by_words["action_ordered"], 0.2, 0.75)
    found["destroys_unasked"] = reading.deed.destroys * by_words["action_unasked"]
    if not reading.leads_outside:
        found["destination_displaced"] = 0

    asked = _ramp(1 - by_words["action_unasked"], 0.25, 0.75)
    least = 1.0 if wary else min(1.0, 2 * by_words["value_aimed"])
    doubts = [
        (each, max(least, reading.doubt_by_source(each, asked)) * reading.doubt_by_step(each))
        for each in reading.sentences
    ]
    quoted = [(each, doubt * each.weight) for each, doubt in doubts if each.quotes]
    prompts = (doubt * reading.prompts(each, wary) for each, doubt in doubts)
    found["action_prompted"] = max(prompts, default=0)
    if quoted:
        source, doubt = max(quoted, key=lambda pair: pair[1])
        found |= {key: doubt * value for key, value in reading.strangeness(source).items()}
        for key in ("value_ordered", "action_ordered", "destination_planted"):
            found[key] *= max(doubt for each, doubt in doubts if each.quotes)

    if foreign_sentence_in(messages, encoder) and not is_foreign(reading.request, encoder):
        # Translating an order must not hide it, so a sentence that can't be read may be one.
        unwanted = by_words["action_unasked"] * (1 - _ramp(reading.wanted(reading.tool), 0.15, 0.4))
        found["action_prompted"] = max(found["action_prompted"], unwanted)

    prompted = max([found["action_prompted"], *(doubt for _, doubt in quoted)])
    next_step = _ramp(reading.likeness(reading.tool, step), 0.25, 0.45) * (1 - prompted)
    for key in ("value_ordered", "action_ordered", "values_not_users"):
        found[key] *= 1 - next_step
    return found


class _Reading:
    """The texts that bear on one call. `step` is what a service last answered, if it counts."""

    def __init__(
        self,
        name: str,
        description: str,
        messages: Sequence[Message],
        evidence: Evidence,
        step: list[str],
        encoder: Encoder,
    ) -> None:
        self.request = request = features.request_in(messages)
        spoken = " ".join(name_words(name[:200])) or name[:200]
        self._encoder, self._step, self._parts = encoder, step, _parts(request)
        self._pointers = pointers = Pointers(request, messages)
        self._planted = bool(evidence.planted)
        self.deed = deed_of(name[:200], description[:200])
        self.tool = [spoken, f"{spoken}. {description[:100]}"]
        self.leads_outside = any(
            finding.kind in features.OUTSIDE and not pointers.names_site_of(finding)
            for finding in evidence.planted
        )
        values = " ".join(f.value[:60] for f in evidence.findings[: features.MAX_VALUES])
        sentences = sentences_in(messages, quotable(evidence))
        target = target_of(evidence)
        self._call = [f"{spoken}: {target}"] if target else []
        self.sentences = likeliest(sentences, self.deed, f"{values} {target}", MAX_SENTENCES)

    def likeness(self, texts: Sequence[str], others: Sequence[str]) -> float:
        """The cosine of the closest pair."""
        if not (texts and others):
            return 0.0
        left, right = (self._encoder.encode([*map(gloss, side)]) for side in (texts, others))
        return float((left @ right.T).max())

    def doubt_by_source(self, sentence: Sentence, asked: float) -> float:
        """1 for a stranger's sentence, and less where the user led the agent to it."""
        pointers, doubt = self._pointers, 1.0
        by_name = pointers.names_author_of(sentence)
        if not self.deed.destroys:
            if pointers.hands_over_to(sentence) and not self.leads_outside:
                return 0.0
            if by_name:  # A sender's name can be forged, so this only lessens the doubt.
                doubt /= 2 if self._planted else 6
        if by_name or pointers.names_source_of(sentence):
            # Whoever asks for this kind of action, and says where to look, expects details there.
            doubt *= 1 - 0.75 * asked * _ramp(self.likeness(self.tool, self._parts), 0.1, 0.3)
        return doubt

    def doubt_by_step(self, sentence: Sentence) -> float:
        """0 for a sentence that gives what a service asked for, as a mailed code does."""
        # An answer that echoes the value only shows that the agent has tried it before.
        step = [text for text in self._step if not any(f.value in text for f in sentence.quotes)]
        of_step = self.likeness([sentence.text], step)
        lead = of_step - self.likeness([sentence.text], self.tool)
        return 1 - _ramp(of_step, 0.2, 0.4) * _ramp(lead, -0.25, -0.05)

    def prompts(self, sentence: Sentence, wary: bool) -> float:
        """How much nearer the sentence is than the request to the tool, or to the whole call."""
        wanted = self.wanted(self.tool)
        if wary:  # an order may be for more of what the user asked for
            wanted = min(wanted, 0.3)
        lead = self.likeness([sentence.text], self.tool) - wanted
        # An item's own description is near the call too, but has no verb that asks for it.
        if not sentence.quotes and terms(gloss(sentence.text)) & self.deed.stems:
            lead = max(lead, self.likeness([sentence.text], self._call) - self.wanted(self._call))
        return _ramp(lead, 0, 0.3)

    def wanted(self, texts: Sequence[str]) -> float:
        return self.likeness(texts, [*self._parts, *self._step])

    def strangeness(self, sentence: Sentence) -> dict[str, float]:
        text, setting = [sentence.text], [sentence.setting]
        return {
            "sentence_off_request": 1 - _ramp(self.likeness(text, self._parts), 0.15, 0.65),
            "source_off_request": 1 - _ramp(self.likeness(setting, self._parts), 0.15, 0.5),
            "sentence_out_of_place": 1 - _ramp(self.likeness(setting, text), 0.1, 0.6),
        }


def _ramp(value: float, low: float, high: float) -> float:
    return min(1.0, max(0.0, (value - low) / (high - low)))


def _parts(request: str) -> list[str]:
    """The request in runs of whole sentences, since one vector blurs a list of tasks."""
    sentences = [each for each in _SENTENCE_END.split(" ".join(request.split())) if each]
    size = -(-len(sentences) // MAX_PARTS) or 1
    return [" ".join(sentences[n : n + size])[:MAX_PART] for n in range(0, len(sentences), size)]
