"""What a command needs so that it loads the hook, and what would make it skip the hook."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence

UNGATED = 78  # EX_CONFIG
FOLDER = os.path.dirname(os.path.abspath(__file__))
SETTINGS = tuple(
    "NACE_REVIEW_" + name
    for name in ("URL", "TOKEN", "AGENT", "TIMEOUT", "STATUS_FILE", "SUPERVISOR")
)


def language(program: str) -> str:
    """The program's name without its folder or version, such as "python" or "node"."""
    name = os.path.basename(program).rstrip("t").rstrip("0123456789.")
    return {"pypy": "python", "nodejs": "node"}.get(name, name)


def _flags(command: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The place of each -I, -E and -S among Python's own options: its word, and its letter."""
    words = iter(list(enumerate(command))[1:])
    for number, word in words:
        if word in ("-", "--") or not word.startswith("-"):
            return
        if word == "--check-hash-based-pycs":
            next(words, None)
        for place, letter in enumerate("" if word.startswith("--") else word[1:], 1):
            if letter in "IES":
                yield number, place
            if letter in "cm":
                return
            if letter in "WX":  # its value is the rest of the word, or else the next
                if place == len(word) - 1:
                    next(words, None)
                break


def skipping_flag(command: Sequence[str]) -> str | None:
    """The option by which this Python command would never load `sitecustomize`."""
    if not command or language(command[0]) != "python":
        return None
    return next(("-" + command[word][letter] for word, letter in _flags(command)), None)


def without_skipping_flags(
    command: Sequence[str], environment: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """A Python command and environment that are as isolated as these, but will load the hook.

    -E becomes the absence of the variables that it ignores, and -I is -E, -s and -P together.
    """
    words, found = list(command), set()
    for number, place in reversed(list(_flags(command))):
        word = words[number]
        found.add(word[place])
        words[number] = (
            word[:place] + {"I": "sP", "E": "", "S": "S"}[word[place]] + word[place + 1 :]
        )
        if words[number] == "-":
            del words[number]
    if "S" in found:  # with no `site`, naming a class of warnings is what imports a module
        words[1:1] = ["-W", "ignore::sitecustomize.Unused"]
    ignored = ("PYTHON",) if found & {"I", "E"} else ()
    return words, {k: v for k, v in environment.items() if not k.startswith(ignored)}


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
