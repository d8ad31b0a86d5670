"""The user whom a project's `authenticate` handler named, as its handlers and graphs get them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any


class EndUser(Mapping[str, Any]):
    """Projects read its fields both as keys and as attributes."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self._fields = fields

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._fields:
            raise AttributeError(name)
        return self._fields[name]

    def __repr__(self) -> str:
        return f"EndUser({self.identity!r})"  # its other fields may be secrets


def configurable_for(fields: Mapping[str, Any] | None) -> dict[str, Any]:
    """Under the names that LangGraph's own server uses."""
    if not fields:
        return {}
    return {
        "langgraph_auth_user": EndUser(fields),
        "langgraph_auth_user_id": fields["identity"],
        "langgraph_auth_permissions": fields["permissions"],
    }
