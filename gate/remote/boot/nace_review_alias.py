"""Makes our `gate` package importable under a name that no program uses.

The program's environment need not have ours, and the program may have a `gate` of its own.
"""

from __future__ import annotations

import builtins
import os

from nace_review_launch import FOLDER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ALIAS = "nace_review_gate"
_ROOT = os.path.dirname(os.path.dirname(FOLDER))


def package_name() -> str:
    """The real name if it is ours, so that a program that uses the library shares its state."""
    from importlib.util import find_spec

    try:
        places = getattr(find_spec("gate"), "submodule_search_locations", None) or ()
    except ValueError:  # a module that the program made by hand
        places = ()
    mark = os.path.relpath(os.path.join(FOLDER, "nace_review_hook.py"), _ROOT)
    return "gate" if any(os.path.exists(os.path.join(each, mark)) for each in places) else ALIAS


def _import(name: str, *args: Any, **named: Any) -> Any:
    """For our modules only, which all say `from gate... import`."""
    if name.partition(".")[0] == "gate":
        name = ALIAS + name[len("gate") :]
    return builtins.__import__(name, *args, **named)


class Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        top, *parts = name.split(".")
        if top != ALIAS:
            return None
        from importlib.machinery import SourceFileLoader
        from importlib.util import spec_from_file_location

        class Loader(SourceFileLoader):
            def exec_module(self, module: Any) -> None:
                module.__builtins__ = {**vars(builtins), "__import__": _import}
                super().exec_module(module)

        stem = os.path.join(_ROOT, *parts)
        for file in (os.path.join(stem, "__init__.py"), stem + ".py"):
            if os.path.isfile(file):
                return spec_from_file_location(name, file, loader=Loader(name, file))
        return None
