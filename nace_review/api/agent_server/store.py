"""The store's routes. It is the one that graphs have."""

import logging
from dataclasses import dataclass
from typing import Annotated, Any, Literal
from urllib.parse import quote

from django.http import HttpRequest
from langgraph.store.base import GetOp, ListNamespacesOp, MatchCondition, Op, PutOp, SearchOp
from ninja import Router
from pydantic import Field

from gate.errors import LoadError
from gate.process.source import TtlSource
from nace_review import db
from nace_review.api.agent_server import access, projects, shapes, wire
from nace_review.api.agent_server.access import Permit
from nace_review.api.agent_server.end_users import HandlerRefused
from nace_review.api.agent_server.wire import takes
from nace_review.errors import Forbidden, Invalid
from nace_review.worker import store
from nace_review.worker.ranking import Embedded

router = Router(tags=["Store"])
log = logging.getLogger(__name__)
Label = Annotated[shapes.Text, Field(pattern=r"^[^.]+$")]
OWN_PARTS = "end users"
MAX_PLACE = 2000  # bytes of a namespace and a key, which are in an index


class ItemAddress(shapes.Body):
    namespace: list[Label] = Field(min_length=1)
    key: shapes.Text


class Reading(ItemAddress):
    refresh_ttl: bool | None = None


class NewItem(ItemAddress):
    value: shapes.Object
    index: Literal[False] | list[shapes.Text] | None = None
    ttl: float | None = Field(None, ge=0.001, le=10**8)  # less would reach Postgres as "6e-05"


class ItemSearch(shapes.OffsetPaging):
    namespace: list[Label] = Field([], validation_alias="namespace_prefix")
    filter: shapes.Object | None = None
    query: shapes.Text | None = None
    refresh_ttl: bool | None = None


class NamespaceSearch(shapes.OffsetPaging):
    namespace: list[Label] = Field([], validation_alias="prefix")
    suffix: list[Label] = []
    max_depth: int | None = Field(None, ge=1, le=1000)
    limit: int = Field(100, ge=1, le=1000)


@dataclass(frozen=True)
class _View:
    """The store as one request sees it."""

    permit: Permit
    root: tuple[str, ...]  # an end user's own part of it, unless a handler keeps users apart
    namespace: tuple[str, ...]  # that the request names, under the root
    project: str | None  # whose `store` settings apply

    @property
    def ttl(self) -> TtlSource:
        own = self.project and self.permit.projects.readable[self.project].store.ttl
        return own or TtlSource()

    def refreshes(self, asked: bool | None) -> bool:
        return self.ttl.refresh_on_read if asked is None else asked

    def show(self, item: dict[str, Any]) -> dict[str, Any]:
        return item | {"namespace": item["namespace"][len(self.root) :]}

    async def do(self, op: Op) -> Any:
        embedded = await self._embed(op)
        try:
            return (await db.offload(store.batch, [(op, embedded)]))[0]
        except ValueError as error:
            raise Invalid({"body": str(error)}) from None

    async def _embed(self, op: Any) -> Embedded | None:
        known = self.permit.projects
        if not (self.project and known.readable[self.project].store.index):
            return None
        if not (op.value if isinstance(op, PutOp) else isinstance(op, SearchOp) and op.query):
            return None
        try:
            found = await known.ask(
                self.project, "embed", kind=type(op).__name__, fields=op._asdict()
            )
            return found and Embedded.model_validate(found)
        except (LoadError, ValueError) as error:
            log.error("The store.index of %s failed: %s", self.project, error)
            detail = "The project's embedding model failed. The server's log says why."
            raise HandlerRefused(503, detail) from None


async def _open(request: HttpRequest, action: str, sent: Any) -> tuple[_View, Any]:
    """With what was sent, as a handler left it."""
    value = sent.model_dump()
    permit = await access.permit(request, "store", action, value)
    names = {name: each.validation_alias or name for name, each in type(sent).model_fields.items()}
    sent = wire.checked({alias: value.get(name) for name, alias in names.items()}, type(sent))
    known = permit.projects
    root: tuple[str, ...] = ()
    if grant := permit.grant:
        project: str | None = grant.project
        if grant.filters["store"] is None:
            root = (OWN_PARTS, _label(grant.project), _label(grant.user["identity"]))
        elif sent.namespace[:1] == [OWN_PARTS]:
            raise Forbidden("This server keeps that root for itself.")
    elif known.guarded and not permit.actor.is_operator:
        raise Forbidden("The store may hold end users' items, so this needs the operator role.")
    else:
        configured = [n for n, each in known.readable.items() if each.store.index or each.store.ttl]
        project = projects.chosen(request, configured)
    return _View(permit, root, (*root, *sent.namespace), project), sent


def _label(text: str) -> str:
    return quote(text, safe="@").replace(".", "%2E")


@router.put("/store/items", **takes(NewItem))
async def put_item(request: HttpRequest) -> Any:
    view, sent = await _open(request, "put", await access.body(request, NewItem))
    if view.namespace[0] == "langgraph":
        raise Invalid({"namespace": "LangGraph keeps this root for itself."})
    if len(".".join([*view.namespace, sent.key]).encode()) > MAX_PLACE:
        raise Invalid({"key": f"With its namespace, it is over {MAX_PLACE} bytes."})
    ttl = sent.ttl or view.ttl.default_ttl
    await view.do(PutOp(view.namespace, sent.key, sent.value, sent.index, ttl))
    return wire.no_content()


@router.get("/store/items", **takes())
async def get_item(
    request: HttpRequest, namespace: str = "", key: str = "", refresh_ttl: bool | None = None
) -> Any:
    try:
        asked = {"namespace": namespace.split("."), "key": key, "refresh_ttl": refresh_ttl}
        sent = wire.checked(asked, Reading)
    except Invalid:
        await access.identify(request)
        raise
    view, sent = await _open(request, "get", sent)
    item = await view.do(GetOp(view.namespace, sent.key, view.refreshes(sent.refresh_ttl)))
    return wire.reply(item and view.show(item))  # apps test for a null, as LangGraph's server sends


@router.delete("/store/items", **takes(ItemAddress))
async def delete_item(request: HttpRequest) -> Any:
    view, sent = await _open(request, "delete", await access.body(request, ItemAddress))
    await view.do(PutOp(view.namespace, sent.key, None))
    return wire.no_content()


@router.post("/store/items/search", **takes(ItemSearch))
async def search_items(request: HttpRequest) -> Any:
    view, sent = await _open(request, "search", await access.body(request, ItemSearch))
    page = (sent.limit, sent.offset)
    op = SearchOp(view.namespace, sent.filter, *page, sent.query, view.refreshes(sent.refresh_ttl))
    return wire.reply({"items": list(map(view.show, await view.do(op)))})


@router.post("/store/namespaces", **takes(NamespaceSearch))
async def list_namespaces(request: HttpRequest) -> Any:
    view, sent = await _open(
        request, "list_namespaces", await access.body(request, NamespaceSearch)
    )
    ends = (MatchCondition("prefix", view.namespace), MatchCondition("suffix", tuple(sent.suffix)))
    depth = sent.max_depth and sent.max_depth + len(view.root)
    found = await view.do(ListNamespacesOp(ends, depth, sent.limit, sent.offset))
    return wire.reply({"namespaces": [each[len(view.root) :] for each in found]})
