"""Installs the gate when a program makes its first tool or graph. Any Python may load this.

Installing during LangChain's own import would meet modules that are only half loaded.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def install_on_first_use(module: Any, install: Callable[[], None]) -> None:
    def new(cls: Any, *args: Any, **named: Any) -> Any:
        install()
        return object.__new__(cls)

    # In a release from before `tools.base`, `tools` is no package: installing fails, and says why.
    if not hasattr(module, "__path__"):
        kind = module.Pregel if module.__name__.startswith("langgraph") else module.BaseTool
        kind.__new__ = staticmethod(new)
