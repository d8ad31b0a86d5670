"""A front desk's run: its request in clauses, and a person's answer about the unsure ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

from gate.core.interrupts import ROUTING
from gate.core.values import clip
from gate.intents import Catalogue, Classification, Clause
from gate.intents.clauses import refers_back
from gate.masking.masker import Masker
from nace_review.agents.inputs import read_input
from nace_review.agents.models import AgentKind
from nace_review.errors import Conflict
from nace_review.front_desk import children, conversation
from nace_review.front_desk.catalogues import live_catalogue
from nace_review.front_desk.models import Example, Routing
from nace_review.ledger.masking import thread_masker
from nace_review.runs.end_users import END_USER
from nace_review.runs.leases import Lease, holding
from nace_review.runs.models import InterruptStatus, Run

MAX_REQUEST = 20_000  # characters
OFFERED = 5
FOR_AGENTS, ON_CARD = 1500, 400  # characters of each earlier message


class DeskRequest:
    """Each step reads what the last one stored, so a new attempt may repeat any of them."""

    def __init__(self, lease: Lease, said: Sequence[tuple[str, str]]) -> None:
        """`said` has the type and the text of the last few messages, up to the request."""
        self._earlier, self._latest = said[:-1], said[-1:]
        self._lease, self._run = lease, lease.run
        if self._run.agent.kind != AgentKind.FRONT_DESK:
            raise Conflict("Only a front desk starts other runs.")

    @cached_property
    def text(self) -> str:
        """The latest message. A fork that answers it anew has no input of its own."""
        given = read_input(self._run.input, ["messages"])
        text = next((each.text for each in reversed(given) if each.role == "user"), "")
        if self._run.input is None:
            text = "".join(words for kind, words in self._latest if kind == "human")
        if not text.strip():
            raise Conflict("A front desk needs a message from the user, with some text in it.")
        if len(text) > MAX_REQUEST:
            raise Conflict(f"A front desk takes requests of up to {MAX_REQUEST:,} characters.")
        return text

    def catalogue_if_new(self) -> Catalogue | None:
        known = Routing.objects.filter(run=self._run.id).exists()
        return None if known else live_catalogue(self._run.agent)

    def save(self, found: Classification) -> None:
        last = conversation.last_turn(self._run)
        answers = {child.intent: children.answer_of(child) for child in last}
        routed = conversation.as_follow_up(self.text, found.clauses, answers)
        clauses = [asdict(replace(each, span="")) for each in routed]
        with holding(self._lease):
            Routing.objects.create(run_id=self._run.id, clauses=clauses)

    def question(self) -> dict[str, Any] | None:
        """The arguments of the interrupt, if a person must settle any clause."""
        clauses = self._clauses(Routing.objects.get(run=self._run.id))
        unsure = [str(number) for number, each in enumerate(clauses, 1) if not each.sure]
        if not unsure or self._answer():
            return None
        agents = dict(self._run.agent.intents.values_list("name", "agent__name"))
        parts, end = [], 0
        for number, each in enumerate(clauses, 1):
            likely = [name for name in each.likely if name in agents] or list(agents)[:OFFERED]
            part = {"number": number, "before": self.text[end : each.start], "text": each.span}
            offer = {} if each.sure else {"likely": {name: agents[name] for name in likely}}
            parts.append(part | {"intent": each.intent if each.sure else None} | offer)
            end = each.end
        asked = " and ".join(f"“{each.span}”" for each in clauses if not each.sure)
        value = {"type": ROUTING, "question": f"Who takes {asked}?", "clauses": parts}
        schema = {
            "type": "object",
            "properties": {number: {"enum": [*agents, None]} for number in unsure},
            "required": unsure,
            "additionalProperties": False,
        }
        value |= {"after": self.text[end:], "earlier": self._recalled(self._earlier[-2:], ON_CARD)}
        return {"value": value, "response_schema": schema}

    def reply(self) -> tuple[str, str] | None:
        """Starts the children, once. Gives what is `gathered` from them."""
        with holding(self._lease):
            routing = Routing.objects.select_for_update().get(run=self._run.id)
            if not routing.dispatched:
                self._take_answer(routing)
                earlier = self._recalled(self._earlier, FOR_AGENTS)
                turn = children.Turn(self._run, self.text, earlier, self._is_own_words())
                children.start(turn, self._clauses(routing))
            reply = children.gathered(routing, self._clauses(routing))
            routing.dispatched, routing.waiting = True, reply is None
            routing.save()
        return reply

    def _is_own_words(self) -> bool:
        """A message that was only written into the state is not."""
        sent = Run.objects.filter(thread=self._run.thread_id).values_list("said", flat=True)
        typed = self._run.input is not None or any(self.text in words for words in sent)
        return typed and "messages" in self._lease.policy.user_input

    @cached_property
    def _masker(self) -> Masker:
        return thread_masker(self._run.thread_id)

    def _recalled(self, messages: Sequence[tuple[str, str]], length: int) -> str:
        return "\n\n".join(
            f"{'User' if kind == 'human' else 'Reply'}: {clip(self._masker.text(text), length)}"
            for kind, text in messages
        )

    def _clauses(self, routing: Routing) -> list[Clause]:
        stored = (Clause(**fields) for fields in routing.clauses)
        return [replace(each, span=self.text[each.start : each.end]) for each in stored]

    def _answer(self) -> tuple[Any, str] | None:
        answered = self._run.interrupts.filter(status=InterruptStatus.ANSWERED)
        return answered.values_list("answer", "answered_by").order_by("id").last()

    def _take_answer(self, routing: Routing) -> None:
        labels, by = self._answer() or ({}, "")
        desk, thread = self._run.agent, self._run.thread_id
        teaches = not by.startswith(END_USER)  # one user must not steer the requests of others
        for place, clause in enumerate(self._clauses(routing)):
            if clause.sure:
                continue
            name = routing.clauses[place]["intent"] = labels[str(place + 1)]
            intent = desk.intents.filter(name=name).first()
            # What a reply such as "that one" asks for says nothing about the next.
            follows = self._earlier and refers_back(clause.span)
            if teaches and (intent or name is None) and not follows:
                label = {"intent": intent, "live": False, "answered_by": by, "thread_id": thread}
                Example.objects.create(desk=desk, text=self._masker.text(clause.span), **label)
