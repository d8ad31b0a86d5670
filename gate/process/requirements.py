"""Whether a project's own environment can run an agent. It needs only the standard library."""

from __future__ import annotations

import re
import sys
from importlib.metadata import PackageNotFoundError, version

PYTHON = (3, 11)
# The gate uses private parts of these. From the first version, and below the second.
VERSIONS = {
    "langgraph": ("1.3.6", "1.4"),
    "langchain-core": ("1.9.8", "1.10"),
    "langgraph-checkpoint": ("4.4.2", "4.5"),
    "langgraph-prebuilt": ("1.2", "1.3"),
    "langgraph-sdk": ("0.4.17", "1"),
    "langchain": ("1.7.1", "1.8"),
}
OPTIONAL = {"langchain"}


def unmet_requirements() -> str:
    """What is wrong with this environment and how to mend it, or nothing."""
    subject = f"The project's environment, {sys.prefix},"
    if sys.version_info[:2] < PYTHON:
        found = ".".join(map(str, sys.version_info[:2]))
        return f"{subject} has Python {found}. An agent needs {PYTHON[0]}.{PYTHON[1]} or later."
    missing, unfit, wanted = [], [], []
    for name, (low, high) in VERSIONS.items():
        try:
            installed = version(name)
        except PackageNotFoundError:
            if name in OPTIONAL:
                continue
            missing.append(name)
        else:
            if _numbers(low) <= _numbers(installed) < _numbers(high):
                continue
            unfit.append(f"{name} {installed}")
        wanted.append(f'"{name}>={low},<{high}"')
    if not wanted:
        return ""
    if "langgraph" in missing:
        fault = "has no LangGraph"
    elif unfit:
        fault = f"has {', '.join(unfit)}, which the gate can't patch"
    else:
        fault = f"has no {', '.join(missing)}"
    return (
        f"{subject} {fault}. Install this there: pip install {' '.join(wanted)}\n"
        "Or remove that folder, and the project uses Nace Review's own environment."
    )


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:3]))
