"""What an agent that is made in the admin consists of."""

from __future__ import annotations

from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from django.conf import settings
from pydantic import BaseModel, ConfigDict, Field, HttpUrl, field_validator, model_validator

from gate.errors import LoadError
from nace_review.agents.project import RESERVED
from nace_review.agents.stdio_servers import SETTING, listed_servers


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)


class Model(_Part):
    name: Annotated[str, Field(pattern=r"^\S{1,200}$")]  # for `init_chat_model`
    suits: Annotated[str, Field(max_length=500)] = ""  # the tasks that it is good enough for


class McpServer(_Part):
    url: Annotated[str, Field(max_length=2000)] = ""
    stdio: Annotated[str, Field(max_length=200)] = ""  # or a name from the deployment's list
    secret: str = ""  # the name of a variable, never its value
    header: Annotated[str, Field(pattern=r"^[A-Za-z0-9-]{0,100}$")] = ""
    tools: Annotated[tuple[str, ...], Field(max_length=300)] = ()  # the allowlist

    @field_validator("url")
    @classmethod
    def _is_a_plain_address(cls, url: str) -> str:
        if not url:
            return url
        try:
            parsed = HttpUrl(url)
        except ValueError:
            raise ValueError("give an address like https://tools.example.com/mcp") from None
        if parsed.username or parsed.password:
            raise ValueError("an address is stored and shown, so name a secret for its password")
        return str(parsed)

    @model_validator(mode="after")
    def _is_one_server(self) -> Self:
        if bool(self.url) == bool(self.stdio):
            raise ValueError("give either an address or a server from the list")
        if self.stdio and (self.secret or self.header):
            raise ValueError("a server from the list takes no secret, since the list gives its own")
        return self

    @property
    def place(self) -> str:
        """For messages: without the query, where some servers want a key."""
        return self.stdio or self.url.partition("?")[0]

    def refusal(self) -> str:
        """Why the deployment does not allow this server, or its secret, if it does not."""
        if self.stdio and self.stdio not in listed_servers():
            return f"{self.stdio} is not in the file that {SETTING} names."
        hosts = permitted_secrets().get(self.secret, set())
        if not self.secret or hosts & {"", urlsplit(self.url).hostname}:
            return ""
        if hosts:
            return f"{self.secret} may be sent only to {', '.join(sorted(hosts))}."
        return f"{self.secret} is not listed in NACE_REVIEW_AGENT_SECRETS."

    def headers(self, variables: dict[str, str]) -> dict[str, str]:
        """Checked here too, since the deployment may have withdrawn a secret since it was named."""
        if not self.secret:
            return {}
        if refusal := self.refusal():
            raise LoadError(refusal)
        value = variables.get(self.secret, "").strip()
        if not (value and value.isascii() and value.isprintable()):
            raise LoadError(f"The variable {self.secret} is not set, or is not one line of ASCII.")
        return {self.header: value} if self.header else {"Authorization": f"Bearer {value}"}


class Blueprint(_Part):
    models: Annotated[tuple[Model, ...], Field(min_length=1, max_length=8)]  # cheapest first
    system_prompt: Annotated[str, Field(max_length=100_000)] = ""
    servers: Annotated[tuple[McpServer, ...], Field(max_length=20)] = ()

    @model_validator(mode="after")
    def _has_no_repeats(self) -> Self:
        tools = [name for server in self.servers for name in server.tools]
        for names in ([model.name for model in self.models], tools):
            if twice := [name for name in names if names.count(name) > 1]:
                raise ValueError(f"{twice[0]} is listed twice")
        return self

    def shares_a_server_with(self, other: Blueprint) -> bool:
        """A secret counts too, since an address has many spellings."""
        return any(
            mine.place.rstrip("/") == theirs.place.rstrip("/") or "" != mine.secret == theirs.secret
            for mine in self.servers
            for theirs in other.servers
        )

    def without_keys(self) -> dict[str, Any]:
        """As JSON for the audit log, from which nothing can be taken back."""
        servers = [
            {**each.model_dump(mode="json"), "url": each.url.partition("?")[0]}
            for each in self.servers
        ]
        return {**self.model_dump(mode="json"), "servers": servers}

    def reach(self) -> set[tuple[str, ...]]:
        """Each server that it talks to, with what secret, and each tool that it may call there."""
        return {
            (server.url, server.stdio, server.secret, server.header, name)
            for server in self.servers
            for name in ("", *server.tools)
        }


def permitted_secrets() -> dict[str, set[str]]:
    """From `NAME` or `NAME@host`: each name with its hosts, where "" stands for any."""
    permitted: dict[str, set[str]] = {}
    for entry in settings.AGENT_SECRETS:
        name, _, host = entry.strip().partition("@")
        if name and not name.upper().startswith(RESERVED):
            permitted.setdefault(name, set()).add(host.lower())
    return permitted
