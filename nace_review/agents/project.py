"""A LangGraph project, as its langgraph.json describes it."""

from __future__ import annotations

import json
import os
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gate.errors import LoadError
from gate.process.source import StoreSource
from nace_review.agents.variables import read_env_file

FILE = "langgraph.json"
MAX_BYTES = 2**20
MAX_KEY = 100
EXAMPLE = Path(__file__).resolve().parent.parent / "example"
ENVIRONMENTS = (".venv", "venv")
# A project must not move the database, or choose the judge that checks it.
RESERVED = ("NACE_", "DJANGO_SETTINGS_MODULE")

# Arguments, messages and results are stored in clear beside the checkpoints, for people to search.
ENCRYPTION_VARIABLES = ("LANGGRAPH_AES_KEY", "LANGGRAPH_AES_JSON_KEYS")
# What Nace Review reads, and what only builds LangGraph's own image or front end.
KNOWN = {
    *("graphs", "dependencies", "env", "encryption", "auth", "$schema", "name", "description"),
    "source",
    *("python_version", "node_version", "api_version", "base_image", "image_distro", "ui"),
    *("ui_config", "dockerfile_lines", "pip_config_file", "pip_installer", "keep_pkg_tools"),
}
UNUSED = {
    "checkpointer": "retention decides how long threads are kept, and `serde` is not applied",
    "http": "its routes and middleware are not served",
    "store": 'it must be like {"index": {"embed": "openai:text-embedding-3-small", "dims": 1536}}',
    "webhooks": "only notification channels send webhooks",
}


@dataclass(frozen=True)
class Graph:
    target: str  # `./pkg/file.py:name` or `pkg.module:name`
    description: str = ""


@dataclass(frozen=True)
class Project:
    folder: Path
    graphs: dict[str, Graph]
    roots: tuple[Path, ...]  # the folders that its modules are imported from
    env: str | dict[str, Any]
    unused: tuple[str, ...] = ()  # what it sets that would change a run on LangGraph's server
    encrypts: bool = False
    auth: str = ""  # where its `langgraph_sdk.Auth` is
    store: StoreSource = field(default_factory=StoreSource)
    name: str = ""  # if it gives itself one

    def graph(self, key: str) -> Graph:
        if key not in self.graphs:
            raise LoadError(f"{FILE} has no graph named {key!r}.")
        return self.graphs[key]

    def refuse_encryption(self) -> None:
        variables = self.variables() | os.environ
        askers = [f'"encryption" in {FILE}'] if self.encrypts else []
        askers += [f"The variable {name}" for name in ENCRYPTION_VARIABLES if variables.get(name)]
        if askers:
            raise LoadError(
                f"{askers[0]} asks for encryption at rest, but Nace Review stores checkpoints, "
                "messages and tool calls unencrypted. Encrypt the database's disk and its "
                "backups instead, and then remove the setting."
            )

    @property
    def env_file(self) -> Path | None:
        return self.folder / _slashed(self.env) if isinstance(self.env, str) else None

    def variables(self) -> dict[str, str]:
        found: Any = read_env_file(self.env_file) if self.env_file else self.env
        variables = {name: str(value) for name, value in found.items() if value is not None}
        for name, value in variables.items():
            if not name or "=" in name or "\0" in name + value:
                raise LoadError(f"In the project's env, {name!r} can't be a variable.")
        return variables

    def python(self) -> Path | None:
        """That of its own virtual environment, if it has one that works on this machine."""
        pythons = (folder / "bin" / "python" for folder in self._environments())
        return next((each for each in pythons if os.access(each, os.X_OK)), None)

    def _environments(self) -> list[Path]:
        folders = (self.folder / name for name in ENVIRONMENTS)
        return [folder for folder in folders if os.path.isfile(folder / "pyvenv.cfg")]

    def ignored(self) -> list[str]:
        """A warning for each thing that it sets in vain."""
        notes = [
            f'"{name}" in {FILE} is ignored: {UNUSED.get(name, "Nace Review does not know it")}.'
            for name in self.unused
        ]
        if self.env_file and not os.path.isfile(self.env_file):
            notes.append(f'"env" in {FILE} names {self.env}, but there is no such file.')
        if names := ", ".join(n for n in self.variables() if n.upper().startswith(RESERVED)):
            notes.append(f"Ignored in the project's env, as the deployment's own: {names}.")
        if (environments := self._environments()) and not self.python():
            notes.append(
                f"{environments[0].name} is ignored, since its Python is not on this machine. "
                "The project uses Nace Review's own environment."
            )
        return notes


def read_project(folder: Path) -> Project:
    path = folder / FILE
    document = read_json(path)
    graphs = document.get("graphs")
    if not isinstance(graphs, dict) or not graphs:
        raise LoadError(f'{path} needs "graphs", like {{"agent": "./agent.py:graph"}}.')
    dependencies, env = document.get("dependencies") or [], document.get("env") or {}
    if not isinstance(dependencies, list) or not all(isinstance(d, str) for d in dependencies):
        raise LoadError(f'In {path}, "dependencies" must be a list, like ["."].')
    if not isinstance(env, str | dict):
        raise LoadError(f'In {path}, "env" must name a file, like ".env".')
    # A dependency that is no folder is a package, which its developer installs.
    local = [(folder / _slashed(name)).resolve() for name in (".", *dependencies)]
    roots = [root for each in local for root in (each, each / "src") if root.is_dir()]
    entries = {key.strip(): _graph(value) for key, value in graphs.items()}
    if unfit := [key for key in entries if not (0 < len(key) <= MAX_KEY and key.isprintable())]:
        raise LoadError(f"In {path}, the name {unfit[0]!r} needs 1 to {MAX_KEY} plain characters.")
    unused = tuple(name for name, value in document.items() if value and name not in KNOWN)
    encrypts = bool(document.get("encryption"))
    # A malformed `auth` still counts, and so lets nobody in.
    auth = _graph(document["auth"]).target or "None" if document.get("auth") else ""
    store = StoreSource()
    with suppress(ValidationError):
        store = StoreSource.model_validate(document.get("store"))
        unused = tuple(name for name in unused if name != "store")
    roots = list(dict.fromkeys(roots))
    title = given.strip() if isinstance(given := document.get("name"), str) else ""
    return Project(local[0], entries, tuple(roots), env, unused, encrypts, auth, store, title)


def read_json(path: Path) -> dict[str, Any]:
    """An object as people save it, with its top-level keys in lower case."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # reading a pipe would never end
            raise LoadError(f"{path} is not a file.")
        if path.stat().st_size > MAX_BYTES:
            raise LoadError(f"{path} is larger than 1 MB.")
        document = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise LoadError(f"Cannot read {path}: {error.strerror}.") from error
    except json.JSONDecodeError as error:
        raise LoadError(
            f"{path} is not JSON at line {error.lineno}, column {error.colno}: {error.msg}. "
            "JSON has no comments or trailing commas, and needs straight double quotes."
        ) from error
    except UnicodeError as error:
        raise LoadError(f"{path} is not UTF-8. Save it again as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise LoadError(f"{path} can't be used: {error}") from error
    return _any_case(document) if isinstance(document, dict) else {}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if found.setdefault(name.strip(), value) != value:
            raise ValueError(f"{name!r} is there twice, with different values.")
    return found


def _any_case(fields: dict[str, Any]) -> dict[str, Any]:
    return {name.lower(): value for name, value in fields.items()}


def _graph(value: Any) -> Graph:
    """A malformed one fails when it is loaded, so that it does not stop the others."""
    fields = _any_case(value) if isinstance(value, dict) else {"path": value}
    return Graph(_slashed(str(fields.get("path"))), str(fields.get("description") or ""))


def _slashed(path: str) -> str:
    return path.strip().replace("\\", "/")
