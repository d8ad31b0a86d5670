"""The pauses that graphs raise by themselves, and how each kind is answered."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from gate.core.values import as_list
from gate.errors import GateError

APPROVAL = "nace_tool_approval"
ROUTING = "nace_routing"  # a front desk asks who takes a request
CHILDREN = "nace_children"  # it waits for the runs that it started, and asks nobody
DECISIONS = ("approve", "edit", "reject", "respond")
_USUAL = DECISIONS[:3]  # only a graph's own approval step can take an answer in a tool's place
_INBOX_TYPES = {"accept": "accept", "edit": "edit", "respond": "response", "ignore": "ignore"}


class InterruptKind(StrEnum):
    NACE = "nace"  # langchain-nace's middleware
    BATCH = "batch"  # HumanInTheLoopMiddleware
    PER_CALL = "per_call"  # the same, with one interrupt for each call
    INBOX = "inbox"  # Agent Inbox
    ELICITATION = "elicitation"  # an MCP server wants input
    BREAKPOINT = "breakpoint"
    QUESTION = "question"


class CannotRefuse(GateError):
    """A call was refused, but the graph's approval step takes only a yes."""


@dataclass(frozen=True, slots=True)
class Request:
    """A tool call that an interrupt asks about."""

    name: str
    args: dict[str, Any]
    choices: tuple[str, ...] = _USUAL
    tool_call_id: str | None = None
    description: str = ""


@dataclass(frozen=True, slots=True)
class Resolution:
    """What became of a request: `args` for an edit, or words for the model to read."""

    args: dict[str, Any] | None = None
    refusal: str | None = None
    response: str | None = None  # stands for the tool's result


def decisions_for(choices: Sequence[str] | None) -> list[str]:
    """What a person may decide of a call. `choices` are those of the graph's step, if it asked."""
    taken = set(choices or _USUAL)
    if taken & {"approve", "edit"}:
        taken.add("reject")  # whatever could run can be refused
    return [word for word in DECISIONS if word in taken]


def recognise(value: Any, schema: Any = None) -> tuple[InterruptKind, list[Request]]:
    """The kind of an interrupt's plain value, and the calls that it asks about, if any."""
    try:
        kind, requests = _read(value, schema)
    except (KeyError, TypeError, AttributeError):
        return InterruptKind.QUESTION, []
    if kind is InterruptKind.ELICITATION:
        return kind, []
    sound = all(
        isinstance(r.name, str) and isinstance(r.args, dict) and {*DECISIONS} & {*r.choices}
        for r in requests
    )
    # Agent Inbox also carries notices and questions, under any name: those let nothing run.
    runs = kind is not InterruptKind.INBOX or any(
        {"approve", "edit"} & {*r.choices} for r in requests
    )
    if requests and sound and runs:
        return kind, requests
    return (kind if kind is InterruptKind.INBOX else InterruptKind.QUESTION), []


def answer_schema(kind: InterruptKind, value: Any, declared: Any) -> Any:
    """The JSON Schema of a person's answer to an interrupt that has no cards, if it has one."""
    if kind is InterruptKind.ELICITATION:
        each = {request["key"]: _elicitation(request) for request in value["requests"]}
        return _object({"responses": _object(each)})
    if kind is InterruptKind.INBOX:
        each_reply = [_inbox_reply(types) for types in inbox_types(value)]
        count = len(each_reply)
        return {"type": "array", "prefixItems": each_reply, "minItems": count, "maxItems": count}
    return declared


def client_answer_schema(value: Any, declared: Any) -> Any:
    """The JSON Schema of an answer to a whole approval step, as a client gives it."""
    kind, requests = recognise(value, declared)
    if kind is InterruptKind.INBOX:
        return {}  # written by hand, so only the graph knows what it takes
    each = [_decision_schema(request) for request in requests]
    if kind is not InterruptKind.BATCH:
        return each[0]
    decisions = {"type": "array", "prefixItems": each, "minItems": len(each), "maxItems": len(each)}
    return _object({"decisions": decisions})


def _decision_schema(request: Request) -> dict[str, Any]:
    action = _object({"name": {"type": "string"}, "args": {"type": "object"}})
    fields = {"type": {"enum": list(request.choices)}, "edited_action": action}
    needs = (
        {"if": {"properties": {"type": {"const": kind}}}, "then": {"required": [name]}}
        for kind, name in (("edit", "edited_action"), ("respond", "message"))
    )
    return {"type": "object", "properties": fields, "required": ["type"], "allOf": list(needs)}


def inbox_types(value: Any) -> list[list[str]]:
    """For each of Agent Inbox's requests, the types of answer that it takes."""
    return [
        [kind for flag, kind in _INBOX_TYPES.items() if item.get("config", {}).get(f"allow_{flag}")]
        or ["response", "ignore"]
        for item in as_list(value or [])
    ]


def resume_value(
    kind: InterruptKind, value: Any, requests: Sequence[Request], replies: Sequence[Resolution]
) -> Any:
    """The answer, in the interrupt's own shape."""
    pairs = list(zip(requests, replies, strict=True))
    if kind is InterruptKind.INBOX:
        return [_inbox_answer(*pair) for pair in pairs]
    if kind is InterruptKind.BATCH:
        return {"decisions": [_decision(*pair) for pair in pairs]}
    decision = _decision(*pairs[0])
    if kind is InterruptKind.NACE:
        if "edited_action" in decision:
            decision = {"type": "edit", "args": replies[0].args}
        decision |= {key: value[key] for key in ("tool_call_id", "nace_gate_id") if key in value}
    return decision


def _read(value: Any, schema: Any) -> tuple[InterruptKind, list[Request]]:
    if isinstance(value, list) or "action_request" in value:
        if not value:
            return InterruptKind.QUESTION, []
        return InterruptKind.INBOX, [_inbox_request(item) for item in as_list(value)]
    if "action_requests" in value:
        allowed = {c["action_name"]: c["allowed_decisions"] for c in value["review_configs"]}
        return InterruptKind.BATCH, [
            _request(r, allowed[r["name"]]) for r in value["action_requests"]
        ]
    if value["type"] == APPROVAL:
        return InterruptKind.NACE, [_request(value, _USUAL)]
    if value["type"] == "tool_approval":
        return InterruptKind.PER_CALL, [_request(value, _decision_types(schema) or _USUAL)]
    if value["type"] == "mcp_elicitation" and all(request["key"] for request in value["requests"]):
        return InterruptKind.ELICITATION, []
    return InterruptKind.QUESTION, []


def _request(item: Any, choices: Sequence[str]) -> Request:
    call_id = item.get("tool_call_id")
    description = str(item.get("description") or "")
    return Request(
        item["name"], item["args"], tuple(choices), call_id and str(call_id), description
    )


def _inbox_request(item: Any) -> Request:
    action, config = item["action_request"], item["config"]
    words = {"accept": "approve", "edit": "edit", "ignore": "reject", "respond": "respond"}
    choices = tuple(ours for theirs, ours in words.items() if config.get(f"allow_{theirs}"))
    return Request(action["action"], action["args"], choices, None, item.get("description") or "")


def _decision_types(schema: Any) -> list[str]:
    """The values that `type` may take anywhere in a schema."""
    if isinstance(schema, list):
        return [name for part in schema for name in _decision_types(part)]
    if not isinstance(schema, dict):
        return []
    field = schema.get("properties", {}).get("type", {})
    own = [field["const"]] if "const" in field else field.get("enum", [])
    inner = [*schema.get("$defs", {}).values(), *schema.get("anyOf", []), *schema.get("oneOf", [])]
    return [name for name in (*own, *_decision_types(inner)) if name in DECISIONS]


def _choose(request: Request, reply: Resolution, refusals: tuple[str, str]) -> str:
    if reply.response is not None:
        return "respond"
    if reply.refusal is None:
        return "approve" if reply.args is None and "approve" in request.choices else "edit"
    for choice in refusals:
        if choice in request.choices:
            return choice
    raise CannotRefuse(f"{request.name} was refused, and its approval step can't be told no.")


def _decision(request: Request, reply: Resolution) -> dict[str, Any]:
    choice = _choose(request, reply, ("reject", "respond"))
    if choice == "edit":
        args = request.args if reply.args is None else reply.args
        return {"type": choice, "edited_action": {"name": request.name, "args": args}}
    if choice == "approve":
        return {"type": choice}
    return {"type": choice, "message": reply.response or reply.refusal}


def _inbox_answer(request: Request, reply: Resolution) -> dict[str, Any]:
    action = {"action": request.name, "args": request.args if reply.args is None else reply.args}
    answers: dict[str, dict[str, Any]] = {
        "approve": {"type": "accept", "args": action},
        "edit": {"type": "edit", "args": action},
        "respond": {"type": "response", "args": reply.response or reply.refusal},
        "reject": {"type": "ignore", "args": None},
    }
    # A response comes first, since "ignore" can't carry the reason.
    return answers[_choose(request, reply, ("respond", "reject"))]


def _inbox_reply(types: list[str]) -> dict[str, Any]:
    schema = _object({"type": {"enum": types}}, args={})
    schema["if"] = {"properties": {"type": {"const": "response"}}}
    schema["then"] = {"properties": {"args": {"type": "string"}}, "required": ["args"]}
    return schema


def _elicitation(request: dict[str, Any]) -> dict[str, Any]:
    action = {"action": {"enum": ["accept", "decline", "cancel"]}}
    content = request.get("requested_schema")
    schema = _object(action, **({"content": content} if content else {}))
    if content:
        schema["if"] = {"properties": {"action": {"const": "accept"}}, "required": ["action"]}
        schema["then"] = {"required": ["content"]}
    return {**schema, "title": str(request.get("message") or request["key"])}


def _object(required: dict[str, Any], **optional: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": required | optional,
        "required": list(required),
        "additionalProperties": False,
    }
