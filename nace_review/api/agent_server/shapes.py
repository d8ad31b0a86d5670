"""The bodies that clients send. A field that is null counts as left out, as the SDKs assume."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from gate.core.text import storable


def _fits_postgres(value: Any) -> Any:
    items = [value]
    while items:
        item = items.pop()
        if isinstance(item, dict):
            items += [*item, *item.values()]
        elif isinstance(item, list):
            items += item
        elif isinstance(item, str) and storable(item) != item:
            raise ValueError("NUL and lone surrogates can't be stored here")
        elif isinstance(item, float) and item - item != 0:
            raise ValueError("NaN and Infinity are not JSON")
    return value


def _left_out(what: str) -> Any:
    def refuse(value: Any) -> None:
        if value:
            raise ValueError(f"this server does not support {what}")

    return Annotated[Any, AfterValidator(refuse), Field(json_schema_extra={"type": "null"})]


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _by_id(value: Any) -> Any:
    if isinstance(value, dict):
        return value.get("configurable", value)
    return {"checkpoint_id": value}


Text = Annotated[str, AfterValidator(_fits_postgres)]
Id = Annotated[Text, Field(pattern=r"^[^\x00-\x1f\x7f/]{1,200}$")]
Object = Annotated[dict[str, Any], AfterValidator(_fits_postgres)]
Nodes = Literal["*"] | list[Text]
Strategy = Literal["reject", "interrupt", "rollback", "enqueue"]
IfExists = Literal["raise", "do_nothing"]
StreamMode = Literal[
    "values",
    "updates",
    "messages",
    "messages-tuple",
    "custom",
    "events",
    "tasks",
    "checkpoints",
    "debug",
    "tools",
    "lifecycle",
]
NoTtl: Any = _left_out("a time to live; an operator sets retention")
NoWebhook: Any = _left_out("webhooks")
NoFeedback: Any = _left_out("LangSmith feedback")


class Body(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, sent: Any) -> Any:
        return {k: v for k, v in sent.items() if v is not None} if isinstance(sent, dict) else sent


class OffsetPaging(Body):
    limit: int = Field(10, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=2**31)


class SortedPage(OffsetPaging):
    metadata: Object = {}
    sort_order: Literal["asc", "desc"] = "desc"
    select: list[str] = []


class Config(Body, extra="allow"):
    tags: list[Text] = []
    recursion_limit: int | None = Field(default=None, ge=1, le=2**31)
    configurable: dict[str, Any] = {}
    metadata: Object = {}

    def over(self, stored: dict[str, Any]) -> dict[str, Any]:
        """With an assistant's, for what was not sent."""
        configurable = stored.get("configurable", {}) | self.configurable
        return stored | self.model_dump(exclude_unset=True) | {"configurable": configurable}


class Checkpoint(Body):
    checkpoint_id: Text | None = None
    checkpoint_ns: Text = ""
    checkpoint_map: dict[Text, Text] | None = None


class AtCheckpoint(Body):
    checkpoint: Checkpoint | None = None
    checkpoint_id: Text | None = None

    @property
    def where(self) -> dict[str, Any]:
        named = {"checkpoint_id": self.checkpoint_id} if self.checkpoint_id else {}
        return (
            self.checkpoint.model_dump(exclude_defaults=True) if self.checkpoint else {}
        ) | named


class Send(Body):
    node: str
    input: Any = None


class Command(Body):
    resume: Any = None
    update: dict[str, Any] | list[tuple[str, Any]] | None = None
    goto: str | Send | list[str | Send] | None = None


class RunCreate(AtCheckpoint):
    assistant_id: Text
    input: Any = None
    command: Command | None = None
    config: Config = Config()
    context: dict[str, Any] | None = None
    metadata: Object = {}
    stream_mode: Annotated[list[StreamMode], BeforeValidator(_listed)] = ["values"]
    stream_subgraphs: bool = False
    interrupt_before: Nodes | None = None
    interrupt_after: Nodes | None = None
    multitask_strategy: Strategy = "enqueue"
    if_not_exists: Literal["create", "reject"] = "reject"
    on_disconnect: Literal["cancel", "continue"] = "continue"
    on_completion: Literal["delete", "keep"] = "delete"
    after_seconds: float = Field(0, ge=0, le=366 * 86400)
    webhook: NoWebhook = None
    feedback_keys: NoFeedback = None


class BatchedRun(RunCreate):
    thread_id: Id | None = None


class Cancellation(Body):
    thread_id: Id | None = None
    run_ids: list[Text] = []
    status: Literal["pending", "running", "all"] | None = None


class Update(Body):
    values: Any = None
    command: Command | None = None
    as_node: str | None = None


class Superstep(Body):
    updates: list[Update] = Field(min_length=1)


class NewThread(Body):
    thread_id: Id | None = None
    metadata: Object = {}
    if_exists: IfExists = "raise"
    supersteps: list[Superstep] = []
    ttl: NoTtl = None


class ThreadChange(Body):
    metadata: Object = {}
    ttl: NoTtl = None


class ThreadSearch(SortedPage):
    values: dict[str, Any] = {}
    ids: list[Text] | None = None
    status: Literal["idle", "busy", "interrupted", "error"] | None = None
    sort_by: Literal["thread_id", "status", "created_at", "updated_at", "state_updated_at"] = (
        "created_at"
    )
    extract: dict[str, str] = Field({}, max_length=10)


class Pruning(Body):
    thread_ids: list[Text] = Field(max_length=1000)
    strategy: Literal["delete"] = "delete"


class StateQuery(AtCheckpoint):
    subgraphs: bool = False
    select: list[str] = []


class StateUpdate(AtCheckpoint, Update):
    pass


class HistoryQuery(AtCheckpoint):
    limit: int = Field(10, ge=1, le=1000)
    before: Annotated[Checkpoint, BeforeValidator(_by_id)] | None = None
    metadata: Object | None = None
    select: list[str] = []


class AssistantChange(Body):
    graph_id: Text | None = None
    name: Text | None = None
    description: Text | None = None
    config: Config | None = None
    context: Object | None = None
    metadata: Object = {}

    @property
    def stored_config(self) -> Any:
        return self.config and self.config.model_dump(exclude_unset=True)

    @model_validator(mode="after")
    def _config_fits(self) -> AssistantChange:
        _fits_postgres(self.stored_config)
        return self


class NewAssistant(AssistantChange):
    graph_id: Text
    assistant_id: Id | None = None
    if_exists: IfExists = "raise"


class AssistantSearch(SortedPage):
    graph_id: Text | None = None
    name: Text | None = None
    sort_by: Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"] = "created_at"


class VersionSearch(OffsetPaging):
    metadata: Object = {}


class Version(Body):
    version: int = Field(ge=1, lt=2**31)


class ProtocolCommand(Body):
    id: int
    method: str
    params: dict[str, Any] = {}


class Response(Body):
    interrupt_id: str
    response: Any = None


Channel = Annotated[
    str,
    Field(
        pattern="^(values|updates|messages|tools|lifecycle|input|checkpoints|tasks|custom(:.+)?)$"
    ),
]


class Subscription(Body):
    channels: list[Channel] = Field(min_length=1)
    namespaces: list[list[str]] = []
    depth: int | None = Field(None, ge=0)
    since: int | None = Field(None, ge=0, le=2**53)
