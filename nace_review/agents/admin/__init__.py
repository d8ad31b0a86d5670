"""Agents in the admin. The pages are our own, so that every change goes through `actions`."""

from __future__ import annotations

from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse

from nace_review.accounts.access import actor_for
from nace_review.accounts.roles import Role
from nace_review.agents import actions
from nace_review.agents.actions.proposals import GONE, PROPOSED, find_proposal, propose_change
from nace_review.agents.admin.editor import Editor
from nace_review.agents.admin.facts import facts_of, try_judge
from nace_review.agents.admin.proposals import Proposal
from nace_review.agents.models import Agent, AgentKind, Subject
from nace_review.errors import Conflict, Forbidden

_NEW: dict[str, str] = {
    AgentKind.GRAPH: "Register a graph or function",
    AgentKind.MADE: "Make an agent",
    AgentKind.FRONT_DESK: "Make a front desk",
}


@admin.register(Agent)
class AgentAdmin(admin.ModelAdmin):
    change_list_template = "admin/agents/list.html"
    delete_confirmation_template = "admin/agents/delete.html"
    list_display = ["name", "slug", "kind", "project_name", "version", "enabled", "loads"]
    list_filter = ["enabled", "kind"]
    search_fields = ["slug", "name", "project"]
    actions = ["test_connection"]

    @admin.display(description="Project", ordering="project")
    def project_name(self, agent: Agent) -> str:
        return agent.shown_project

    @admin.display(boolean=True)
    def loads(self, agent: Agent) -> bool | None:
        return not agent.load_error if hasattr(agent, "inspection") else None

    def get_queryset(self, request: HttpRequest) -> QuerySet[Agent]:
        return super().get_queryset(request).select_related("inspection")

    def get_actions(self, *args: Any, **options: Any) -> dict[str, Any]:
        actions = super().get_actions(*args, **options)
        return {k: v for k, v in actions.items() if k != "delete_selected"}

    def has_module_permission(self, request: HttpRequest) -> bool:
        return actor_for(request).has(Role.DEVELOPER, Role.OPERATOR)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return actor_for(request).is_developer

    def has_change_permission(self, request: HttpRequest, obj: Agent | None = None) -> bool:
        return self.has_module_permission(request)

    has_view_permission = has_delete_permission = has_change_permission

    def changeform_view(
        self, request: HttpRequest, object_id: str | None = None, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        agent, actor = self._agent(request, object_id), actor_for(request)
        if agent.pk and "accept" in request.POST:
            return self._accept_proposal(request, agent)
        editor = Editor(agent, actor, request.POST if request.method == "POST" else None)
        testing = agent.pk and "test_connection" in request.POST
        if testing and not editor.changed:
            self.test_connection(request, [agent])
            return redirect(request.path)
        if request.method == "POST" and (saved := editor.save()):
            actions.deploy([saved])
            if saved.load_error:
                messages.warning(request, f"{saved.name} is saved, but does not load.")
            else:
                messages.success(request, f"{saved.name} is saved.")
            if testing:
                self.test_connection(request, [saved])
            return redirect("admin:agents_agent_change", saved.pk)
        if editor.may_propose and "propose" in request.POST:
            posted = dict(request.POST.lists())
            posted.pop("csrfmiddlewaretoken", None)
            propose_change(agent, Subject.SETTINGS, posted, acting_user=actor)
            messages.success(request, PROPOSED)
            return redirect(request.path)
        context = {
            **self.admin_site.each_context(request),
            **(facts_of(agent, request) if agent.pk else {}),
            "title": agent.name or _NEW[agent.kind],
            "agent": agent,
            "editor": editor,
        }
        return TemplateResponse(request, "admin/agents/agent.html", context)

    def _accept_proposal(self, request: HttpRequest, agent: Agent) -> HttpResponse:
        try:
            row = find_proposal(agent, Subject.SETTINGS, request.POST["accept"])
            if row is None:
                raise Conflict(GONE)
            actions.deploy([Proposal(row, actor_for(request)).accept()])
            messages.success(request, f"The change by {row.author} is saved.")
        except Conflict as error:
            messages.error(request, str(error))
        return redirect(request.path)

    def _agent(self, request: HttpRequest, object_id: str | None) -> Agent:
        if object_id is None:
            if not self.has_add_permission(request):
                raise Forbidden("Registering an agent needs the developer role.")
            kind = request.GET.get("kind", "")
            return Agent(kind=kind if kind in _NEW else AgentKind.GRAPH)
        if agent := self.get_object(request, object_id):
            return agent
        raise Http404

    @admin.action(description="Test connection")
    def test_connection(self, request: HttpRequest, queryset: Any) -> None:
        checks = [try_judge()]
        for agent, report in actions.inspect(list(queryset), connect=True).items():
            loads = not report.error, "It does not load." if report.error else "It loads."
            checks += [(ok, f"{agent.slug}: {text}") for ok, text in (*report.checks, loads)]
        for passed, text in checks:
            messages.add_message(request, messages.SUCCESS if passed else messages.ERROR, text)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        return [], {}, set(), []  # no row goes

    def delete_model(self, request: HttpRequest, obj: Agent) -> None:
        actions.remove_agent(obj, acting_user=actor_for(request))
