"""Recorded calls, written straight into the ledger."""

from datetime import timedelta
from uuid import UUID

from django.utils import timezone

from gate.core.policy import Policy
from gate.core.values import as_text
from gate.core.verdict import Verdict
from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import register
from nace_review.agents.models import Tool
from nace_review.ledger.models import Call, Judgement, Result
from nace_review.policies.actions import set_policy
from nace_review.reports.ids import id_at
from nace_review.runs.models import Run, Thread, new_id

TYPES = {"approved": "approve", "rejected": "reject", "edited": "edit", "responded": "respond"}
RULINGS = {"allowed": "allow", "blocked": "block"}


def agent_with(slug="shop", tools=("pay", "look_up"), **policy):
    agent = register(slug, acting_user=SYSTEM)
    schema = {"properties": {"amount": {}, "password": {}}}
    for name in tools:
        Tool.objects.get_or_create(agent=agent, name=name, defaults={"schema": schema})
    set_policy(agent, Policy(**policy), acting_user=SYSTEM)
    return agent


def run_of(agent, status="succeeded", **fields):
    thread = Thread.objects.create(id=str(new_id()), agent=agent)
    ended = None if status == "waiting" else timezone.now()
    return Run.objects.create(
        agent=agent, thread=thread, status=status, finished_at=ended, **fields
    )


def create_call(**fields):
    """Also takes what a call reads from its decision, judgement and result."""
    by, message = fields.pop("decided_by", ""), fields.pop("message", "")
    returned, result = fields.pop("returned", None), fields.pop("result", None)
    verdict, error = fields.pop("verdict", None) or {}, fields.pop("judge_error", "")
    if (risk := fields.pop("risk", None)) is not None:
        verdict = {"p_destructive": 0, "p_matches_request": 1, **verdict, "risk": risk}
    call = Call.objects.create(**fields)
    if verdict or error:
        Judgement.objects.create(call=call, error=error, **verdict)
    if result:
        Result.objects.create(call=call, shown=result)
    if returned:
        edit = {key: returned[key] for key in ("args", "message", "faults")}
        call.decision = call.decisions.create(type="edit", reviewer=returned["by"], **edit)
    elif by or message:
        kind = TYPES.get(call.status, "approve")
        call.decision = call.decisions.create(type=kind, reviewer=by or "rita", message=message)
    call.save(update_fields=["decision"])
    return call


def settle(call, status, by="rita", message=""):
    """As a decision would, whatever the state of its run."""
    call.decision = call.decisions.create(type=TYPES[status], reviewer=by, message=message)
    call.status, call.decided_at = status, timezone.now()
    call.save(update_fields=["decision", "status", "decided_at"])


def recorded(agent, name="pay", args=None, status="allowed", risk=None, ago=60, **fields):
    """`ago` is in seconds. Without a `run`, the call gets one of its own."""
    at = timezone.now() - timedelta(seconds=ago)
    args = {"amount": 5} if args is None else args
    decided = status in ("approved", "edited", "rejected")
    verdict = None if risk is None else Verdict(risk, 0.1, 0.9, input_tokens=700, milliseconds=150)
    defaults = {
        "id": UUID(int=id_at(at).int | new_id().int % 2**80),
        "run": fields.get("run")
        or run_of(agent, "waiting" if status == "pending" else "succeeded"),
        "key": str(new_id()),
        "created_at": at,
        "search": as_text(args),
        "policy": agent.policy,
        "ruling": RULINGS.get(status, "ask"),
        "basis": "keyless" if risk is None else "risk",
        "verdict": verdict and verdict.to_json(),
        "planted": False,
        "deadline": at + timedelta(days=365),
        "decided_by": "rita" if decided else "",
        "decided_at": at + timedelta(seconds=20) if decided else None,
        "execution": "succeeded" if status in ("allowed", "approved", "edited") else "not_run",
    }
    facts = {"agent": agent, "name": name, "args": args, "status": status}
    return create_call(**facts, **defaults | fields)
