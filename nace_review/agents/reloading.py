"""`serve --reload`: syncs a project when its files change."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.conf import settings
from django.db import connection
from watchfiles import DefaultFilter, watch

from gate.errors import LoadError
from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import sync_agents
from nace_review.agents.folders import project_folders
from nace_review.agents.models import Agent
from nace_review.agents.project import ENVIRONMENTS, FILE, read_project

# Prompts and settings. Not logs, pictures and databases, which an agent writes itself.
TEXTS = (".md", ".txt", ".json", ".yaml", ".yml", ".toml", ".j2", ".jinja", ".jinja2", ".prompt")
SKIPPED = {*DefaultFilter.ignore_dirs, *ENVIRONMENTS, "site-packages"}
log = logging.getLogger(__name__)


@contextmanager
def reloading() -> Iterator[None]:
    stop = threading.Event()
    thread = threading.Thread(target=_watch, args=[stop], name="reload", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(1)


def _watch(stop: threading.Event) -> None:
    synced_at = 0.0
    while not stop.is_set():
        places = _places()
        try:
            for changes in watch(
                *places, watch_filter=None, stop_event=stop, ignore_permission_denied=True
            ):
                if _reload({Path(path) for _, path in changes}, synced_at):
                    synced_at = time.time()
                    if _places() != places:
                        break
        except Exception:
            log.exception("The projects could not be reloaded")
            stop.wait(5)
        finally:
            connection.close()


def _places() -> set[Path]:
    places = {*settings.AGENTS_DIRS}
    for folder in project_folders().values():
        places.add(folder)
        with suppress(LoadError):
            project = read_project(folder)
            places.update(project.roots, [project.env_file] if project.env_file else [])
    real = {place.resolve() for place in places if place.exists()}
    return {place for place in real if not real.intersection(place.parents)}


def _reload(changed: set[Path], synced_at: float) -> bool:
    folders = project_folders()
    names = [name for name in folders if _concern(folders[name], changed, synced_at)]
    # A new project may have come whole, by a move or a clone.
    names += [name for name in folders if folders[name].resolve() in changed]
    if not names:
        return False
    synced = sync_agents(acting_user=SYSTEM, revive=False, only=names)
    for fault in synced.unreadable:
        log.warning("%s", fault)
    _tell(synced.agents)
    return True


def _concern(folder: Path, changed: set[Path], synced_at: float) -> bool:
    roots, files = [folder.resolve()], {folder.resolve() / FILE}
    with suppress(LoadError):
        project = read_project(folder)
        roots += project.roots
        files.update([project.env_file.resolve()] if project.env_file else [])
    for path in changed:
        inside = [path.relative_to(root) for root in roots if path.is_relative_to(root)]
        if path in files:
            return True
        if path.is_relative_to(settings.DATA_DIR) or all(SKIPPED & {*p.parts} for p in inside):
            continue
        if path.suffix == ".py" or (path.suffix in TEXTS and _changed_since(path, synced_at)):
            return True
    return False


def _changed_since(path: Path, moment: float) -> bool:
    """What an agent wrote as the last sync loaded it must not start the next."""
    with suppress(OSError):
        return path.stat().st_ctime > moment
    return False


def _tell(agents: Iterable[Agent]) -> None:
    for agent in agents:
        if agent.load_error:
            log.warning("%s does not load. `nace-review agents sync` says why.", agent.slug)
        else:
            log.info("Deployed %s, version %s", agent.slug, agent.version)
