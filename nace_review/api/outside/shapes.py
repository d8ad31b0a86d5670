"""The bodies that an outside process sends and gets."""

from dataclasses import replace
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import BaseModel, Field

from gate.core.call import Call
from gate.core.ledger import Execution, Next, Status
from gate.core.messages import Message, read_content
from gate.errors import Unstorable
from gate.kinds import KINDS
from gate.langchain.messages import read_message, read_messages
from nace_review.api.wire import StrictBody
from nace_review.errors import Invalid
from nace_review.schemas import require_json

Key = Annotated[str, Field(pattern=r"^[!-~]{1,200}$")]
_OWN_ROLES = ("delegate", "input")  # which LangChain does not know
_OBJECT: Any = {"type": "object"}


class NewProcess(StrictBody):
    key: Key | None = Field(None, description="Send it again, and get the same run back.")
    program: str = Field("", max_length=1000)
    thread: str = Field(
        "", max_length=1000, description="Its conversation. The run then rests between calls."
    )
    process: Key | None = Field(
        None, description="New at each start. A thread's standing approvals hold only within it."
    )
    context: Any = Field(
        None, description="For the policy's conditions.", json_schema_extra=_OBJECT
    )
    gateway: bool = Field(False, description="It sees tool calls, but not what the user asked.")


class NewCall(StrictBody):
    key: Key = Field(description="New for each call. Send it again, and get the same call back.")
    name: str = Field(min_length=1, max_length=300)
    args: Any = Field(description="As the tool will get them.", json_schema_extra=_OBJECT)
    tool_call_id: str | None = None
    description: str = ""
    args_schema: Any = Field(_OBJECT, alias="schema", json_schema_extra=_OBJECT)
    read_only: bool = False
    kind: Literal[("", *KINDS)] = Field("", description="What the tool is.")  # type: ignore[valid-type]
    folder: str = Field("", max_length=4096, description="Its working folder.")
    stateless: bool = Field(False, description="Each line gets a new shell.")
    doubt: str = Field("", max_length=300, description="Why a seeming read must still ask.")
    from_server: bool = Field(False, description="An MCP server describes the tool.")
    checked: bool = Field(False, description="`args` were parsed, and need not fit `schema`.")
    fault: str = Field("", description="Why it can't be run at all. It is only recorded.")
    ungated: bool = Field(False, description="It has already run. It is only recorded.")
    retried: bool = Field(False, description="Its work is starting over after a failure.")
    parent: str = Field(
        "", pattern=r"^[!-~]{0,200}$", description="The key of the call whose tool makes it."
    )
    via: str = Field("", description="The subagent that made the call.")
    messages: list[dict[str, Any]] = Field([], description="In OpenAI's or LangChain's style.")
    timeout: float = Field(120, gt=0, allow_inf_nan=False, description="Seconds that it will wait.")


class Waiting(BaseModel):
    seconds: float = Field(20, ge=0, le=60)


class Finished(StrictBody):
    execution: Literal["succeeded", "failed", "suspended", "unknown"]
    result: Any = None


class Refusal(StrictBody):
    reason: str = Field(max_length=100_000)


class ReturnedEdit(StrictBody):
    faults: dict[str, str] = Field(
        min_length=1, max_length=1000, description="By path, such as `args.amount`."
    )


class Ending(StrictBody):
    exit_code: int = Field(0, ge=-255, le=255)


class Holder(BaseModel):
    agent: str


class Opened(BaseModel):
    id: UUID
    heartbeat_seconds: float


class Answer(BaseModel):
    id: UUID
    status: Status
    execution: Execution
    next: Next = Field(description="What the process must do now.")
    args: Any
    edited_args: Any = Field(description="If not null, the tool must get these instead.")
    verdict: dict[str, float] | None
    code: str = Field(description="Of a refusal, such as `deny.rejected`; otherwise empty.")
    message: str = Field(description="What the model should be told of a refusal or an edit.")
    notice: str = Field(description="For a held call: lines to print.")


def read_call(body: NewCall) -> Call:
    for field, value in (("args", body.args), ("schema", body.args_schema)):
        require_json(value, field)
        if not isinstance(value, dict):
            raise Invalid({field: "Send an object."})
    if not isinstance(body.args_schema.get("properties", {}), dict):
        raise Invalid({"schema.properties": "Send an object."})
    facts = {name: value for name, value in body if name in Call.__slots__}
    return Call(**facts, schema=body.args_schema, in_place=True)


def read_conversation(items: list[dict[str, Any]]) -> list[Message]:
    messages: list[Message] = []
    for place, item in enumerate(items):
        role = item.get("role")
        try:
            # Content may be any result of a tool, which LangChain's own reader would refuse.
            text, images = read_content(item.get("content") or "")
            bare = {**item, "content": "", "tool_call_id": item.get("tool_call_id") or ""}
            message = read_message({**bare, "role": "user"} if role in _OWN_ROLES else bare)
        except (ValueError, Unstorable):
            raise Invalid({f"messages.{place}": "This is not a message."}) from None
        if role in _OWN_ROLES:
            message = replace(message, role=role, name=str(item.get("name") or ""))
        messages.append(replace(message, text=text, images=images))
    return read_messages(messages)
