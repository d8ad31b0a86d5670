"""Who is asking, and what they may see. Every route begins with `permit`.

Staff come with one of our tokens, and reach the agents of projects without `auth`. Anyone else is
an end user of a project that has it, and reaches only that project.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from django.db.models import Q
from django.http import HttpRequest

from gate.masking.masker import Masker
from nace_review import db
from nace_review.accounts.actor import Actor
from nace_review.accounts.roles import Role
from nace_review.accounts.tokens import bearer
from nace_review.agents.inputs import words_of
from nace_review.agents.models import Agent, AgentKind
from nace_review.api.agent_server import end_users, filters, projects, shapes, wire
from nace_review.api.agent_server.projects import Projects
from nace_review.api.auth import person_for
from nace_review.api.models import Assistant
from nace_review.errors import Conflict, Forbidden, Invalid, ReviewError
from nace_review.runs.end_users import END_USER, encrypted

T = TypeVar("T")
_REWORDED = "The project rewrites messages for its agent, so write to that agent directly."


class Unknown(ReviewError):
    status = 401


@dataclass(frozen=True)
class Permission:
    """What a project's handlers said of one request."""

    project: str
    user: dict[str, Any]
    # By resource: a filter, None where no handler applies, and no entry where one refused.
    filters: dict[str, dict[str, Any] | None] = field(default_factory=dict)


Asker = HttpRequest | Permission  # when a cron fires, the end user who set it up asks again


@dataclass(frozen=True)
class Permit:
    actor: Actor
    projects: Projects
    grant: Permission | None = None  # of an end user
    changes: bool = False  # it is for an update or a deletion
    routes: dict[str, Any] | None = None  # a `ClientRequest`'s
    route_threads: dict[str, Q] = field(default_factory=dict)  # by agent, where it has other ones

    @classmethod
    def of_end_user(cls, grant: Permission, known: Projects) -> Permit:
        # The role, for starting runs, counts only on these routes.
        actor = Actor(None, END_USER + grant.user["identity"], frozenset({Role.DEVELOPER}))
        return cls(actor, known, grant)

    @classmethod
    def of_staff(cls, actor: Actor, known: Projects, changes: bool = False) -> Permit:
        if not (actor.is_developer or actor.is_operator):
            raise Forbidden("This needs the developer or the operator role.")
        return cls(actor, known, changes=changes)

    @property
    def threads(self) -> Q:
        """Those that this request may touch."""
        if self.grant or not self.projects.guarded:
            return self._rows("threads")
        open_projects = self.projects.readable.keys() - self.projects.guarded
        guarded = Agent.objects.filter(kind=AgentKind.GRAPH).exclude(project__in=open_projects)
        return self._rows("threads") & ~Q(agent__in=guarded)

    @property
    def assistants(self) -> Q:
        """Staff share theirs."""
        return self._rows("assistants") if self.grant or self.changes else Q(project=None)

    @property
    def crons(self) -> Q:
        return self._rows("crons")

    def _rows(self, resource: str) -> Q:
        if not (grant := self.grant):
            return Q(project=None) & (Q() if self.actor.is_operator else Q(owner=self.actor.id))
        if resource not in grant.filters:
            return filters.NOTHING
        wanted = grant.filters[resource]
        seen = Q(end_user=grant.user["identity"]) if wanted is None else filters.matching(wanted)
        return Q(project=grant.project) & seen

    @property
    def owner(self) -> dict[str, Any]:
        """For each thread, assistant and cron that it makes."""
        project, user = (self.grant.project, self.grant.user) if self.grant else (None, {})
        return {"owner_id": self.actor.id, "project": project, "end_user": user.get("identity")}

    @property
    def run_fields(self) -> dict[str, Any]:
        """For each run that it starts, and each question that it asks a graph."""
        return {"end_user": encrypted(self.grant.user)} if self.grant else {}

    def masked(self, row: Any, value: Any) -> Any:
        """Only whoever made an assistant or a cron sees the credentials in it."""
        own = all(getattr(row, name) == mine for name, mine in self.owner.items())
        return value if own else Masker(()).args("", value)

    def serves(self, agent: Agent) -> bool:
        if self.grant:
            return self.projects.of(agent) == self.grant.project
        return self.projects.is_open(agent)

    def require_served(self, agent: Agent) -> None:
        if self.serves(agent):
            return
        if self.grant:
            raise Forbidden("That graph is not one of this project's.")
        if self.projects.of(agent) not in self.projects.readable:
            raise Conflict("That graph's langgraph.json can't be read, and may ask for `auth`.")
        raise Forbidden("That graph's project has `auth`, so it is served only to its end users.")


async def permit(asker: Asker, resource: str, action: str, value: Any = None) -> Permit:
    """The resources, actions and values are those of `langgraph_sdk.Auth`.

    A handler's changes to `value` are made in place.
    """
    value = {} if value is None else value
    checks = [(resource, action, value)]
    if action == "create_run":
        checks.append(("assistants", "read", {"assistant_id": value["assistant_id"]}))
    return await _admit(asker, checks, changes=action in ("update", "delete"))


async def permit_to_start(asker: Asker, thread_id: str | None, sent: shapes.RunCreate) -> Permit:
    """A front desk is no way round a handler, which is asked about each of its agents too."""
    given = await _permit_to_start(asker, thread_id, sent)
    if not (given.grant and given.projects.desks):
        return given
    routes: dict[str, Any] = {}
    threads = {}
    for agent, own in await db.offload(lambda: list(_behind_a_desk(given.projects, sent))):
        try:
            its = await _permit_to_start(given.grant, thread_id, own)
        except end_users.HandlerRefused as refusal:
            routes[agent.slug] = {"refusal": str(refusal)}
            continue
        if words_of(own.input) != words_of(sent.input):  # it would get the desk's words
            routes[agent.slug] = {"refusal": _REWORDED}
            continue
        own.config.metadata = own.config.metadata | own.metadata
        routes[agent.slug] = {"context": own.context, "config": own.config.model_dump()}
        if thread_id and its.threads != given.threads:
            threads[agent.slug] = its.threads
    return replace(given, routes=routes or None, route_threads=threads)


async def _permit_to_start(asker: Asker, thread_id: str | None, sent: shapes.RunCreate) -> Permit:
    config = {"configurable": {}, **sent.config.model_dump(exclude_unset=True)}
    value: dict[str, Any] = {
        "thread_id": thread_id,
        "assistant_id": sent.assistant_id,
        "metadata": sent.metadata,
        "multitask_strategy": sent.multitask_strategy,
        "if_not_exists": sent.if_not_exists,
        "after_seconds": sent.after_seconds,
        "kwargs": {"input": sent.input, "context": sent.context, "config": config},
    }
    given = await permit(asker, "threads", "create_run", value)
    sent.metadata, kwargs = value["metadata"], value["kwargs"]  # a handler may have changed them
    sent.input, sent.context = kwargs.get("input"), kwargs.get("context")
    sent.config = wire.checked(kwargs.get("config", {}), shapes.Config)
    return given


def _behind_a_desk(
    known: Projects, sent: shapes.RunCreate
) -> Iterator[tuple[Agent, shapes.RunCreate]]:
    """Each agent that the run may be passed on to, with the run as it would be sent to that one."""
    name = known.default_ids.get(sent.assistant_id, sent.assistant_id)
    made = Assistant.objects.filter(id=name).first()
    for desk in Agent.objects.filter(id__in=known.desks):
        if desk.id == made.agent_id if made else known.default_ids.get(desk.slug) == name:
            for agent in known.desks[desk.id]:
                own = sent.model_copy(update={"assistant_id": agent.slug}, deep=True)
                if made:
                    own.context = made.context | (own.context or {}) or None
                    own.config = wire.checked(own.config.over(made.config), shapes.Config)
                yield agent, own


async def identify(request: HttpRequest) -> Permit:
    """For a request that touches nothing."""
    return await _admit(request, [])


async def _admit(request: Asker, checks: list[end_users.Check], changes: bool = False) -> Permit:
    known = await projects.current()
    if isinstance(request, Permission):
        if request.project not in known.readable:
            raise Conflict("Its project has gone, or its langgraph.json can't be read.")
        if request.project not in known.guarded:
            raise Forbidden("Its project has no `auth` now, and so no end users.")
        return await _ask_handlers(request.user, known, request.project, checks)
    token = request.META.get("HTTP_X_API_KEY") or bearer(request.META.get("HTTP_AUTHORIZATION", ""))
    with_auth = [name for name, project in known.readable.items() if project.auth]
    if end_users.has_our_token(token) or not (name := projects.chosen(request, with_auth)):
        actor = await db.offload(person_for, token) if token else None
        if actor is None:
            raise Unknown("Send a valid token, as `x-api-key: TOKEN`.")
        return Permit.of_staff(actor, known, changes)
    return await _ask_handlers(request, known, name, checks)


async def _ask_handlers(
    asker: HttpRequest | dict[str, Any], known: Projects, name: str, checks: list[end_users.Check]
) -> Permit:
    for _, action, value in checks:
        # Handlers get an id however the client named the assistant, or one name would slip by.
        if action != "create" and (key := known.default_ids.get(value.get("assistant_id"))):
            value["assistant_id"] = key
    user, answers = await end_users.admit(asker, known, name, checks)
    if checks:
        answers[0].require()
        end_users.apply_changes(checks[0][2], answers[0].value)
    pairs = zip(checks, answers, strict=True)
    allowed = {check[0]: answer.filter for check, answer in pairs if not answer.refusal}
    if checks and checks[0][1] == "create":
        # Leave to make one is no leave to read another's, which `if_exists` would hand back.
        allowed[checks[0][0]] = answers[0].filter or None
    return Permit.of_end_user(Permission(name, user.model_dump(), allowed), known)


async def body(request: HttpRequest, shape: type[T]) -> T:
    """Whoever is not let in at all hears that, and not what is wrong with their body."""
    try:
        return wire.read(request, shape)
    except Invalid:
        await identify(request)
        raise
