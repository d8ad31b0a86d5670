"""The bodies of requests and answers. An answer's shape lists what `wire.show` puts in it."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar
from uuid import UUID

from pydantic import BaseModel, Field

from gate.core.ledger import Execution, Status
from gate.core.policy import Thresholds
from gate.core.verdict import Action, Basis
from nace_review.api.wire import StrictBody
from nace_review.runs.models import InterruptStatus, RunStatus

Item = TypeVar("Item")


class NewRun(StrictBody):
    agent: str = Field(description="The agent's slug.", examples=["support"])
    input: Any = Field(
        description="The graph's input, or a string for one user message.",
        json_schema_extra={"type": ["string", "object"]},
    )
    thread_id: str | None = Field(None, description="Continues this thread, or begins it.")
    context: Any = Field(
        None,
        description="The graph's runtime context.",
        json_schema_extra={"type": ["object", "null"]},
    )


class NewStanding(StrictBody):
    span: Literal["run", "thread", "hour", "day"] = Field(alias="for")
    when: str | None = Field(None, description="CEL. With none, only the same arguments.")


class NewDecision(StrictBody):
    type: Literal["approve", "reject", "edit", "respond"]
    message: str | None = Field(
        None, description="Your response, or your reason. The model reads all but an approval's."
    )
    note: str | None = Field(None, description="For reviewers and operators only.")
    standing: NewStanding | None = Field(None, description="An approval also covers similar calls.")
    revision: int | None = Field(
        None, description="The call's, as you saw it. If it was edited since, you get a 409."
    )
    args: Any = Field(
        None,
        description="For an edit: all of the arguments. Masked ones may stay masked.",
        json_schema_extra={"type": ["object", "null"]},
    )


class Claim(StrictBody):
    force: bool = Field(False, description="Even if a colleague has the card.")


class Handover(Claim):
    user: str = ""
    group: str = ""


class NewOverrule(StrictBody):
    reason: str = Field(description="Why the judge was wrong. The agent does not read it.")
    note: str | None = Field(None, description="For reviewers and operators only.")
    try_again: bool = Field(False, description="Also tell the thread to make the call again.")


class NewAnswer(StrictBody):
    value: Any


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="Send it as `cursor` for the next page.")


class Verdict(BaseModel):
    risk: float
    p_destructive: float
    p_matches_request: float
    risk_levels: list[float] = Field(description="Each level's probability, lowest first.")
    extra: dict[str, float] = Field(description="The policy's own questions, by id.")
    model: str
    request_id: str | None
    input_tokens: int
    output_tokens: int
    milliseconds: float


class ReturnedEdit(BaseModel):
    by: str
    args: Any = Field(description="The edit, with secrets masked.")
    message: str
    faults: dict[str, str] = Field(description="What the tool refused, by dotted path.")


class Note(BaseModel):
    by: str
    type: str = Field(description="Of the decision that it came with.")
    note: str
    created_at: datetime


class Call(BaseModel):
    id: UUID
    run: UUID
    agent: str
    tool_call_id: str | None
    name: str
    args: Any = Field(description="As the agent asked, with secrets masked.")
    edited_args: Any = Field(description="What a reviewer changed them to, or null.")
    returned: ReturnedEdit | None = Field(description="An edit that the tool refused, or null.")
    decisions: list[str] = Field(description="The types of decision that it takes while pending.")
    verdict: Verdict | None
    ruling: Action
    basis: Basis
    status: Status
    execution: Execution
    reason: str = Field(description="Why the gate allowed, held or blocked it.")
    message: str = Field(description="What the reviewer wrote.")
    note: str = Field(description="The latest private note. Empty if those are not yours to read.")
    approvers: int = Field(description="How many different people must approve it, if it is held.")
    reviewers: list[str] = Field(description="The groups that they must be from. Empty for any.")
    approvals: list[str] = Field(description="Who has approved its arguments as they now stand.")
    waits_for: str = Field(description="What it still needs, in words.")
    revision: int = Field(description="It goes up with each edit.")
    assignee: dict[str, Any] | None = Field(description="A `user`, or `groups`, to look at it.")
    turn: str | None = Field(description="Equal for a run's calls that the model made at once.")
    standing: UUID | None = Field(description="The standing approval that covered it.")
    decided_by: str | None
    decided_at: datetime | None
    deadline: datetime | None
    created_at: datetime


class Overruled(Call):
    granted_until: datetime
    new_run: UUID | None = Field(description="The run that tells the thread to try again.")


class Balance(BaseModel):
    budget: str = Field(description="In words.")
    action: Literal["ask", "block"]
    limit: float
    spent: float | None = Field(description="Null if the amount is secret.")
    after: float | None = Field(description="What this call would make it.")
    over: bool
    fault: str = Field(description="Why the call can't be counted, if it can't.")


class Choice(BaseModel):
    words: str
    when: str = Field(description="Send it as `standing.when`.")


class Standing(BaseModel):
    id: UUID = Field(description="Also the id of the call that it was given with.")
    agent: str
    run: UUID
    tool: str
    words: str = Field(description="What it covers.")
    when: str = Field(description="Its condition. If empty, it covers calls with the same `args`.")
    args: Any = Field(description="Of the call that it was given with, with secrets masked.")
    span: Literal["run", "thread", "hour", "day"]
    end_user: str | None = Field(description="It covers no other end user's calls.")
    until: datetime | None
    in_force: bool
    uses: int = Field(description="How many calls it has covered.")
    given_by: str
    revoked_by: str | None
    created_at: datetime


class Explanation(Call):
    started_by: str
    context: dict[str, Any] = Field(description="Of its run, with secrets masked.")
    budgets: list[Balance] = Field(description="As they stand now, while it is pending.")
    standing_choices: list[Choice] = Field(description="Those that its card offers.")
    overruled_by: str | None
    viewers: list[str] = Field(description="Who else has its card open.")
    policy_version: int | None
    thresholds: Thresholds = Field(description="Of the policy that ruled.")
    request: str = Field(description="The user's latest words before the call.")
    notes: list[str] = Field(description="What the judge did not get to see.")
    private_notes: list[Note] = Field(description="For reviewers and operators only.")
    sources: list[dict[str, Any]] = Field(description="Where each argument's value came from.")


class Interrupt(BaseModel):
    id: UUID
    run: UUID
    agent: str
    value: Any
    response_schema: Any
    status: InterruptStatus
    error: str | None = Field(description="Why the graph did not take the previous answer.")
    answer: Any = Field(description="While there is an `error`, the answer that was refused.")
    answered_by: str | None
    assignee: dict[str, Any] | None = Field(description="A `user`, or `groups`, to look at it.")
    deadline: datetime | None = Field(description="Unanswered by then, it fails its run.")
    created_at: datetime


class Run(BaseModel):
    id: UUID
    agent: str
    thread_id: str
    status: RunStatus
    output: Any = Field(description="Null until the run succeeds, and in a list.")
    error: str | None
    traceback: str | None = Field(description="For developers only.")
    version: str = Field(description="Of the code of its agent that ran it last, if it is hosted.")
    started_by: str
    created_at: datetime
    finished_at: datetime | None


class Progress(Run):
    calls: list[Call] = Field(description="Those that wait for a decision.")
    interrupts: list[Interrupt] = Field(description="Those that wait for an answer.")


class Thread(BaseModel):
    id: str
    agent: str
    latest_run: UUID
    status: RunStatus = Field(description="Of the latest run.")
    created_at: datetime


class Agent(BaseModel):
    slug: str
    name: str
    description: str
    kind: str
    project: str = Field(description="The name of its project's folder, if it has one.")
    version: str = Field(description="Of the code that was last deployed and loaded.")
    enabled: bool
    input_schema: Any
    context_schema: Any
