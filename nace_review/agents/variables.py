"""Reads a project's env file for its process. An agent may have written that file."""

from __future__ import annotations

import io
from collections.abc import Mapping
from pathlib import Path

from django.conf import settings
from dotenv import dotenv_values
from dotenv.variables import parse_variables

from gate.errors import LoadError
from nace_review.sandbox import secrets

MAX_BYTES = 2**20
MAX_VALUE = 2**17


def read_env_file(path: Path) -> dict[str, str]:
    """A file that is not there is empty: a deployment sets real variables."""
    try:
        if not path.is_file():
            return {}
        real = path.resolve()
        if real.is_relative_to(settings.DATA_DIR) or real.is_relative_to("/proc"):
            raise LoadError(f"The env file {path} leads to a file of the server's own.")
        if real.stat().st_size > MAX_BYTES:
            raise LoadError(f"The env file {path} is larger than 1 MB.")
        text = real.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise LoadError(f"Cannot read the env file {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise LoadError(f"The env file {path} can't be read as UTF-8.") from error
    # dotenv would expand `${NAME}` from this process's environment, which holds our secrets.
    known, found, size = secrets.environment("", {}), {}, 0
    for name, value in dotenv_values(stream=io.StringIO(text), interpolate=False).items():
        if value is not None:
            known[name] = found[name] = expand(value, known)
            if (size := size + len(found[name])) > MAX_BYTES:
                raise LoadError(f"The env file {path} expands to more than 1 MB.")
    return found


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Fills in `${NAME}` and `${NAME:-default}`."""
    parts, size = [], 0
    for atom in parse_variables(text):
        parts.append(atom.resolve(variables))
        if (size := size + len(parts[-1])) > MAX_VALUE:
            raise LoadError("A variable is longer than the 128 KB that a process can be given.")
    return "".join(parts)
