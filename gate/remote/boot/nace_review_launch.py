"""What a command needs so that it loads the hook, and what would make it skip the hook."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

UNGATED = 78  # EX_CONFIG
FOLDER = os.path.dirname(os.path.abspath(__file__))
SETTINGS = tuple(
    "NACE_REVIEW_" + name for name in ("URL", "TOKEN", "AGENT", "TIMEOUT", "ROLL", "SUPERVISOR")
)


def language(program: str) -> str:
    """The program's name without its folder or version, such as "python" or "node"."""
    name = os.path.basename(program).rstrip("t").rstrip("0123456789.")
    return {"pypy": "python", "nodejs": "node"}.get(name, name)


def skipping_flag(command: Sequence[str]) -> str | None:
    """The option by which this Python command would never load `sitecustomize`."""
    if not command or language(command[0]) != "python":
        return None
    words = iter(command[1:])
    for word in words:
        if word in ("-", "--") or not word.startswith("-"):
            return None
        if word == "--check-hash-based-pycs":
            next(words, None)
        for place, letter in enumerate("" if word.startswith("--") else word[1:], 2):
            if letter in "IES":
                return "-" + letter
            if letter in "cm":
                return None
            if letter in "WX":  # its value is the rest of the word, or else the next
                if place == len(word):
                    next(words, None)
                break
    return None


def refusal(flag: str) -> str:
    return f"Python skips the gate's hook under {flag}, so this was not run. Leave {flag} out."


def hooked(environment: Mapping[str, str], settings: Mapping[str, str]) -> dict[str, str]:
    """The environment, with what Python and Node need to load the hook."""
    from pathlib import Path

    paths = [path for path in environment.get("PYTHONPATH", "").split(os.pathsep) if path]
    preload = "--import=" + (Path(FOLDER).parent / "hook.mjs").as_uri()
    options = environment.get("NODE_OPTIONS", "").replace(preload, "").strip()
    return {
        **environment,
        **settings,
        "PYTHONPATH": os.pathsep.join([FOLDER, *(path for path in paths if path != FOLDER)]),
        "NODE_OPTIONS": f"{preload} {options}".strip(),
    }
