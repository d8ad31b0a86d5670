"""An agent's own settings, and its blueprint."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from django import forms
from django.conf import settings
from django.contrib.auth.models import Group
from pydantic import ValidationError

from gate.core.text import escaped
from gate.errors import LoadError
from nace_review.accounts.roles import ALL_ROLES
from nace_review.agents.blueprint import Blueprint, McpServer, Model, permitted_secrets
from nace_review.agents.folders import NO_FOLDER, project_folders, project_name
from nace_review.agents.models import Agent, AgentKind
from nace_review.agents.project import read_project
from nace_review.agents.stdio_servers import listed_servers


def as_form_error(error: ValidationError) -> forms.ValidationError:
    faults = []
    for each in error.errors():
        where = [part for part in each["loc"] if isinstance(part, str)][-1:]
        faults.append(": ".join([*where, each["msg"].removeprefix("Value error, ")]))
    return forms.ValidationError(faults)


def _lines(rows: int, **attrs: str) -> forms.Textarea:
    return forms.Textarea({"rows": rows, **attrs})


class SettingsForm(forms.ModelForm):
    graph = forms.ChoiceField(help_text="From a project's langgraph.json.")
    name = forms.CharField(max_length=200, required=False)
    reviewer_groups = forms.ModelMultipleChoiceField(
        Group.objects.exclude(name__in=ALL_ROLES).order_by("name"),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="With none, every reviewer may decide. Operators add groups under Groups.",
    )

    class Meta:
        model = Agent
        fields = [
            *("graph", "slug", "name", "description", "enabled"),
            *("reviewer_groups", "forbid_self_approval", "max_seconds", "max_steps"),
        ]
        widgets = {"description": _lines(2)}
        labels = {"forbid_self_approval": "Forbid self-approval"}
        help_texts = {"slug": "Its name in the API. It can't be changed later."}

    def __init__(self, data: Any, instance: Agent) -> None:
        super().__init__(data, instance=instance, label_suffix="")
        if self.instance.pk:
            del self.fields["slug"]
        if (
            self.instance.kind == AgentKind.OUTSIDE
        ):  # no person starts its runs, and no worker has them
            for name in ("forbid_self_approval", "max_seconds", "max_steps"):
                del self.fields[name]
        if self.instance.kind != AgentKind.GRAPH:
            del self.fields["graph"]
            return
        self._offer_graphs()

    def _offer_graphs(self) -> None:
        field: Any = self.fields["graph"]
        agent, folders = self.instance, project_folders()
        project = agent.project
        with suppress(LoadError):
            project = project_name(agent, folders) if agent.graph else ""
        labels = {(project, agent.graph): agent.graph or "Choose a graph"}
        faults = [] if folders else [NO_FOLDER]
        for name, folder in folders.items():
            try:
                graphs = read_project(folder).graphs.items()
                labels |= {(name, key): f"{key} ({graph.target})" for key, graph in graphs}
            except LoadError as error:
                faults.append(str(error))
        field.help_text = " ".join(faults) or field.help_text
        others = Agent.objects.filter(kind=AgentKind.GRAPH).exclude(pk=agent.pk)
        self._taken = {(each.project, each.graph): each.slug for each in others}
        self._own, self._graphs, choices = (project, agent.graph), {}, []
        for (name, key), label in labels.items():
            prefix = f"{name}: " if name and list(folders) != [name] else ""
            self._graphs[prefix + key] = name, key
            note = ", already registered" if self._agent_of(name, key) else ""
            choices.append((prefix + key, prefix + label + note))
        field.choices, self.initial["graph"] = choices, choices[0][0]

    def _agent_of(self, project: str, key: str) -> str:
        """Another agent that has this graph, or that may have."""
        slug = self._taken.get((project, key)) or self._taken.get(("", key), "")
        return "" if (project, key) == self._own else slug

    def clean_graph(self) -> str:
        """A second agent would run the same tools without the first one's reviewers and rules."""
        project, key = self._graphs[self.cleaned_data["graph"]]
        if slug := self._agent_of(project, key):
            raise forms.ValidationError(
                f"This graph is already registered, as the agent {slug}. Change that agent, or "
                "list the graph under a second name in langgraph.json."
            )
        if (project, key) != self._own:
            self.cleaned_data["project"] = project
        return key

    def clean_slug(self) -> str:
        slug: str = self.cleaned_data["slug"]
        if Agent.objects.filter(slug=slug).exists():
            raise forms.ValidationError("Another agent has this slug.")
        return slug

    def clean_name(self) -> str:
        return self.cleaned_data["name"] or self.cleaned_data.get("slug") or self.instance.slug


class ModelsForm(forms.Form):
    models = forms.CharField(
        widget=_lines(3, spellcheck="false"),
        help_text="Like openai:gpt-5-mini. To let Drex pick one for each run, list several, one a "
        "line, cheapest first. After a space, you may say which tasks each suits.",
    )
    system_prompt = forms.CharField(widget=_lines(5), required=False)

    def __init__(self, data: Any, blueprint: Blueprint | None) -> None:
        initial: Any = blueprint and {
            "models": "\n".join(f"{each.name} {each.suits}".strip() for each in blueprint.models),
            "system_prompt": blueprint.system_prompt,
        }
        super().__init__(data, initial=initial, label_suffix="")

    def clean_models(self) -> list[Model]:
        lines = (line.split(maxsplit=1) for line in self.cleaned_data["models"].splitlines())
        try:
            return [Model(name=words[0], suits="".join(words[1:])) for words in lines if words]
        except ValidationError as error:
            raise as_form_error(error) from None

    def clean_system_prompt(self) -> str:
        return str(self.cleaned_data["system_prompt"]).replace("\r\n", "\n")


class ToolPicker(forms.CheckboxSelectMultiple):
    """Checkboxes for a field whose value is names with commas between."""

    def format_value(self, value: Any) -> Any:
        return (value or "").split(", ")

    def value_from_datadict(self, data: Any, files: Any, name: str) -> str:
        return ", ".join(super().value_from_datadict(data, files, name) or ())


class ServerForm(forms.Form):
    url = forms.CharField(
        label="MCP server",
        required=False,
        widget=forms.TextInput({"placeholder": "https://tools.example.com/mcp"}),
        help_text="Its HTTP address. Clear it to remove the server.",
    )
    stdio = forms.ChoiceField(
        label="Or a local server",
        required=False,
        help_text="From the deployment's list. It takes no address or secret.",
    )
    tools = forms.CharField(
        label="Allowlist",
        required=False,
        widget=_lines(2, spellcheck="false"),
        help_text="The tools that the agent may have. Or save first, and tick them in a list.",
    )
    secret = forms.ChoiceField(
        required=False, help_text="A variable that NACE_REVIEW_AGENT_SECRETS lists."
    )
    header = forms.CharField(
        required=False, help_text="For the secret. If blank, it is sent as a bearer token."
    )

    def __init__(self, data: Any, place: int, server: McpServer | None, offered: list[str]) -> None:
        initial: Any = server and {**server.model_dump(), "tools": ", ".join(server.tools)}
        super().__init__(data, initial=initial, prefix=f"server-{place}", label_suffix="")
        field: Any = self.fields["secret"]
        names = {"", *permitted_secrets(), server.secret if server else ""}
        field.choices = [(name, name or "None") for name in sorted(names)]
        self._offer_local_servers(server.stdio if server else "")
        if server and offered:
            # Those that it has come first, so that leaving them alone is no change.
            labels = {name: f"{name} (not offered)" for name in server.tools}
            labels |= {name: escaped(name) for name in offered}
            self.fields["tools"].widget = ToolPicker(choices=list(labels.items()))
            self.fields["tools"].help_text = "The agent has only the tools that are ticked."
        self.server: McpServer | None = None

    def _offer_local_servers(self, chosen: str) -> None:
        field: Any = self.fields["stdio"]
        names = {"", chosen}
        try:
            names.update(listed_servers())
        except LoadError as error:
            field.help_text = str(error)
        field.choices = [(name, name or "None") for name in sorted(names)]
        if not (settings.MCP_SERVERS or chosen):
            del self.fields["stdio"]

    def clean(self) -> None:
        given = self.cleaned_data
        if (given.get("url") or given.get("stdio")) and not self.errors:
            tools = tuple(dict.fromkeys(given["tools"].replace(",", " ").split()))
            try:
                self.server = McpServer(**{**given, "tools": tools})
            except ValidationError as error:
                raise as_form_error(error) from None
