"""The data folder: where it is, and the secret key that it keeps."""

import fcntl
import functools
import os
import secrets
import subprocess
from pathlib import Path
from typing import TextIO

from django.core.exceptions import ImproperlyConfigured
from platformdirs import user_data_path

# Postgres refuses to run as root. In a user namespace it sees another id, and keeps root's files.
UNSHARE = ("unshare", "--user", "--map-user=65534", "--map-group=65534")


@functools.cache
def needs_other_account() -> bool:
    """Whether Postgres has to run under another account: as root, with no user namespaces."""
    if os.geteuid() != 0:
        return False
    try:
        return subprocess.run([*UNSHARE, "true"], capture_output=True).returncode != 0
    except FileNotFoundError:
        return True


def default_data_dir() -> Path:
    own, shared = user_data_path("nace-review"), Path("/var/lib/nace-review")
    if os.geteuid() != 0 or (own / "postgres").exists():
        return own
    # No other account can pass through root's home.
    return shared if shared.exists() or needs_other_account() else own


def open_private(path: Path) -> TextIO:
    """Open a file of the data folder, making both if need be, for their owner alone."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "r+")
    except OSError as error:
        raise ImproperlyConfigured(
            f"Cannot use the data folder {path.parent}: {error.strerror}. "
            "Set NACE_REVIEW_DATA_DIR to a folder of your own."
        ) from error


def secret_key(data_dir: Path, name: str = "secret-key") -> str:
    with open_private(data_dir / name) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        key = file.read().strip()
        if not key:
            key = secrets.token_urlsafe(48)
            file.write(key)
        return key
