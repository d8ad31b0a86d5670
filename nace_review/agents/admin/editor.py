"""The forms of an agent's page, saved together or not at all."""

from __future__ import annotations

import copy
from typing import Any

from django.db import transaction
from django.forms import model_to_dict
from pydantic import ValidationError

from gate.core.values import digest, plain
from gate.errors import LoadError
from nace_review.accounts.actor import Actor
from nace_review.agents import actions
from nace_review.agents.actions.privileges import NeedsOperator
from nace_review.agents.admin.forms import ModelsForm, ServerForm, SettingsForm, as_form_error
from nace_review.agents.blueprint import Blueprint
from nace_review.agents.models import Agent, AgentKind
from nace_review.errors import Conflict, ReviewError


class Editor:
    def __init__(self, agent: Agent, actor: Actor, data: Any) -> None:
        self.agent, self.actor = agent, actor
        self.errors: list[str] = []
        self.may_propose = False  # what was refused
        self.state = _state_of(agent) if data is None else data.get("state", "")
        self.settings = SettingsForm(data, instance=copy.copy(agent))
        self.models: ModelsForm | None = None
        self.servers: list[ServerForm] = []
        if agent.kind == AgentKind.MADE:
            blueprint = Blueprint.model_validate(agent.blueprint) if agent.blueprint else None
            servers = [*(blueprint.servers if blueprint else ()), None]
            self.models = ModelsForm(data, blueprint)
            offered = (hasattr(agent, "inspection") and agent.inspection.offered) or {}
            self.servers = [
                ServerForm(data, place, each, offered.get(each.place, []) if each else [])
                for place, each in enumerate(servers)
            ]

    @property
    def _forms(self) -> list[Any]:
        return [self.settings, *filter(None, [self.models]), *self.servers]

    @property
    def changed(self) -> bool:
        """Whether the page was posted with anything that is not saved."""
        sent = self.settings.data
        if any(name.startswith("confirm-") for name in sent):
            return True
        return bool(self.state and self.changed_fields())

    @property
    def outdated(self) -> bool:
        return self.state != _state_of(self.agent)

    def changed_fields(self) -> list[Any]:
        fields = (form[name] for form in self._forms for name in form.changed_data)
        # A browser sends each line break as CRLF.
        return [each for each in fields if each.initial != str(each.data).replace("\r\n", "\n")]

    def save(self) -> Agent | None:
        """None if nothing was saved. `errors` then says why."""
        if not all(form.is_valid() for form in self._forms):
            self.errors = ["Correct the errors below."]
            return None
        try:
            with transaction.atomic():
                return self._update() if self.agent.pk else self._register()
        except (ReviewError, LoadError) as error:
            self.errors = [str(error)]
            self.may_propose = isinstance(error, NeedsOperator) and bool(self.agent.pk)
        except ValidationError as error:
            self.errors = as_form_error(error).messages
        return None

    def _fields(self) -> dict[str, Any]:
        fields = dict(self.settings.cleaned_data)
        if self.models:
            servers = tuple(form.server for form in self.servers if form.server)
            blueprint = Blueprint(**self.models.cleaned_data, servers=servers)
            fields["blueprint"] = blueprint.model_dump(mode="json")
        return fields

    def _register(self) -> Agent:
        """What was left at its default is not set: the agent may have taken over another's."""
        fields = self._fields()
        given = {
            name: fields.pop(name)
            for name in ("project", "graph", "name", "blueprint")
            if name in fields
        }
        slug = fields.pop("slug")
        agent = actions.register(slug, kind=self.agent.kind, acting_user=self.actor, **given)
        chosen = {name: fields[name] for name in fields if name in self.settings.changed_data}
        return actions.update_agent(agent, acting_user=self.actor, **chosen)

    def _update(self) -> Agent:
        now = Agent.with_removed.select_for_update(no_key=True).get(pk=self.agent.pk)
        if now.removed or not self.state == _state_of(now) == _state_of(self.agent):
            raise Conflict("Someone changed this agent meanwhile. Open its page again.")
        seen = {tool.name: self.settings.data.get(f"confirm-{tool.pk}") for tool in now.tools.all()}
        if confirmed := {name: fingerprint for name, fingerprint in seen.items() if fingerprint}:
            actions.confirm_tools(now, confirmed, acting_user=self.actor)
        return actions.update_agent(now, acting_user=self.actor, **self._fields())


def _state_of(agent: Agent) -> str:
    """Of all that the page can overwrite, so that a page left open can't undo a later change."""
    settings = model_to_dict(agent, SettingsForm.Meta.fields)
    settings["reviewer_groups"] = sorted(group.pk for group in settings["reviewer_groups"])
    return digest(plain(settings), agent.shown_project, agent.blueprint)
