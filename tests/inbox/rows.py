"""Held calls and interrupts, written straight to the tables."""

from datetime import timedelta

from django.utils import timezone

from gate.core.messages import Message
from gate.evidence import trace
from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import register
from nace_review.ledger.models import Brief
from nace_review.runs.models import Interrupt, Run, Thread, new_id
from tests.support.ledger import create_call

SCHEMA = {
    "type": "object",
    "properties": {"to": {"type": "string"}, "amount": {"type": "number", "maximum": 1000}},
    "required": ["to", "amount"],
}


def waiting_run(agent="billing", starter=None):
    agent = register(agent, acting_user=SYSTEM)
    thread = Thread.objects.create(id=str(new_id()), agent=agent)
    return Run.objects.create(agent=agent, thread=thread, status="waiting", starter=starter)


def hold(name="pay", args=None, *, run=None, messages=(), brief=None, hours=24, **fields):
    run = run or waiting_run()
    args = {"to": "ann@example.com", "amount": 5} if args is None else args
    messages = messages or [Message("user", "Pay ann@example.com 5 euros.")]
    usual = {
        "ruling": "ask",
        "basis": "keyless",
        "reason": "It needs a person.",
        "status": "pending",
        "deadline": timezone.now() + timedelta(hours=hours),
    }
    call = create_call(
        run=run, agent=run.agent, key=str(new_id()), name=name, args=args, **usual | fields
    )
    usual = {
        "schema": SCHEMA,
        "original_request": messages[0].text,
        "latest_request": messages[0].text,
        "conversation": [message.to_json() for message in messages],
        "evidence": trace(args, messages).to_json(),
    }
    Brief.objects.create(call=call, **usual | (brief or {}))
    return call


def ask(value="Which one?", schema=None, *, kind="question", run=None):
    run = run or waiting_run()
    return Interrupt.objects.create(
        run=run, agent=run.agent, key=str(new_id()), kind=kind, value=value, response_schema=schema
    )
