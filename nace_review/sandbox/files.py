"""Which files an agent can't see, and which it can't change."""

import io
import os
import site
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from dotenv import dotenv_values
from platformdirs import user_state_path

import gate
import nace_review
from nace_review.sandbox import secrets, services
from nace_review.sandbox.mounts import HIDDEN, READ, WRITE

PACKAGES = [Path(package.__file__ or "").resolve().parent for package in (gate, nace_review)]
# What root could change to have its own code run outside the confinement.
SYSTEM = "/bin /boot /etc /lib /lib64 /sbin /usr /run/systemd /var/spool/cron".split()  # noqa: SIM905
KERNEL = {"/proc/sys": "/proc/sys/kernel/core_pattern", "/sys": "/sys/kernel"}
BACKUP_LIST = "backups"  # in the data folder: the files that `backup` wrote, each ending in NUL
LARGEST_SECRETS_FILE = 2**20


def private_folder(name: str) -> Path:
    """Beside the data folder or, where that can't be, in the user's home."""
    if name in ("", ".", "..") or "/" in name:
        raise ValueError(f"{name!r} can't be the name of an agent's folder.")
    parent = Path(f"{settings.DATA_DIR}-agents")
    try:
        parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        parent = user_state_path("nace-review-agents")
    (parent / name).mkdir(mode=0o700, parents=True, exist_ok=True)
    return parent / name


def rules(folder: Path, others: Iterable[Path] = ()) -> dict[str, str]:
    """What an agent that works in this folder may do under each path. The longest match counts."""
    folder = folder.resolve()
    wanted = {path: READ for path in _real(_searched()) if not path.is_relative_to(folder)}
    if not is_ours(folder):
        wanted[folder] = WRITE
    wanted |= dict.fromkeys(_real(code()), READ)
    wanted |= dict.fromkeys(_real([*hidden(folder), *others]), HIDDEN)
    needed: dict[Path, str] = {}
    for path in sorted(wanted):
        around = next((needed[each] for each in path.parents if each in needed), WRITE)
        if wanted[path] != around:
            needed[path] = wanted[path]
    return {str(path): access for path, access in needed.items()}


def is_ours(folder: Path) -> bool:
    """Whether it is among our own code or installed packages, as the example project is."""
    installed = _real([*PACKAGES, *site.getsitepackages()])
    return any(folder.resolve().is_relative_to(each) for each in installed)


def note_backup(file: Path) -> None:
    """Agent processes that start from now on won't see it."""
    with suppress(OSError), (settings.DATA_DIR / BACKUP_LIST).open("ab") as names:
        names.write(os.fsencode(file.resolve()) + b"\0")


def code() -> Iterator[Path | str]:
    """What the server runs, and would run with its keys at the next start."""
    yield from PACKAGES
    yield from (settings.BASE_DIR / "templates", settings.BASE_DIR / "static")
    yield from (sys.prefix, sys.base_prefix, *site.getsitepackages())
    if site.ENABLE_USER_SITE:
        with suppress(OSError):
            os.makedirs(site.getusersitepackages(), exist_ok=True)  # or an agent could
        yield site.getusersitepackages()


def hidden(folder: Path) -> Iterator[Path | str]:
    yield settings.DATA_DIR
    yield from services.private_files()
    with suppress(OSError):
        yield from os.fsdecode((settings.DATA_DIR / BACKUP_LIST).read_bytes()).split("\0")[:-1]
    known = secrets.values()
    for place in {folder, folder.parent, Path(os.curdir), settings.DATA_DIR.parent}:
        for file in (*place.glob(".env*"), *place.glob("*.env")):
            if _has_secret(file, known):
                yield file
    yield from (file for file in Path("/run/secrets").glob("*") if _has_secret(file, known))
    for device in Path("/dev").iterdir():  # a disk holds the data folder too
        if os.access(device, os.R_OK) and device.is_block_device():
            yield device


def _searched() -> Iterator[Path | str]:
    """Where the server and the system look for code. An agent's own folder stays open."""
    shared = _real(["/", "/tmp", Path.home()])
    for entry in (*sys.path, *os.get_exec_path()):
        if os.path.isabs(entry) and Path(entry).resolve() not in shared:
            yield entry
    if os.geteuid() == 0:
        yield from SYSTEM
        yield from (path for path, sample in KERNEL.items() if os.access(sample, os.W_OK))


def _has_secret(file: Path, known: set[str]) -> bool:
    try:
        if not file.is_file() or file.stat().st_size > LARGEST_SECRETS_FILE:
            return False
        text = file.read_text(errors="replace")
    except OSError:
        return False
    if not any(secret in text for secret in known):
        return False
    values = dotenv_values(stream=io.StringIO(text), interpolate=False).values()
    return any(secrets.holds(value or "", known) for value in (text.strip(), *values))


def _real(paths: Iterator[Path | str] | list[Path | str]) -> set[Path]:
    return {Path(os.path.realpath(path)) for path in paths if os.path.exists(path)}
