"""The first code in an agent's interpreter: `python boot.py NAME SOCKET ENTRY [ROOT ...]`.

The process is already confined. That can't wait until here, because an agent may write to its own
virtual environment, whose .pth files run first.
"""

import sys

if __name__ == "__main__" and not getattr(sys.flags, "safe_path", False):
    del sys.path[0]  # this folder, whose modules would hide others

import os
import socket
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
HOOK_FOLDER = os.path.join(PACKAGE, "remote", "boot")


def add_roots(roots: list[str]) -> None:
    """Before installed packages, but after the standard library: a project may have email.py."""
    ends = ("site-packages", "dist-packages")
    place = next((n for n, entry in enumerate(sys.path) if entry.endswith(ends)), len(sys.path))
    sys.path[place:place] = [root for root in roots if root not in sys.path[:place]]


def has_other_gate() -> bool:
    """Whether `gate` means something else here. Another copy of ours gives way to this one."""
    for entry in sys.path:
        stem = os.path.join(entry, "gate")
        if os.path.exists(os.path.join(stem, "remote", "boot", "nace_review_hook.py")):
            return False
        names = os.listdir(stem) if os.path.isdir(stem) else []
        if os.path.isfile(stem + ".py") or any(name.endswith(".py") for name in names):
            return True
    return False


def load_gate() -> str:
    """Makes our package importable, and none of its neighbours. Returns the name that it has."""
    if has_other_gate():
        sys.path.append(HOOK_FOLDER)
        alias = import_module("nace_review_alias")
        sys.path.remove(HOOK_FOLDER)
        sys.meta_path.insert(0, alias.Finder())
        return str(alias.ALIAS)
    spec = PathFinder.find_spec("gate", [os.path.dirname(PACKAGE)])
    assert spec and spec.loader
    sys.modules["gate"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["gate"])
    return "gate"


def keep_from_children(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    original = os.fstat(descriptor)

    def replace() -> None:
        # Not closed: objects in the fork still hold the number, and would write to its next user.
        try:
            if os.path.samestat(os.fstat(descriptor), original):
                nothing = os.open(os.devnull, os.O_RDONLY)
                os.dup2(nothing, descriptor, inheritable=False)
                os.close(nothing)
        except OSError:
            pass

    os.register_at_fork(after_in_child=replace)


def main() -> None:
    _name, descriptor, entry, *roots = sys.argv[1:]
    del sys.argv[1:]  # an agent may parse them
    keep_from_children(int(descriptor))
    add_roots(roots)
    package = load_gate()
    if entry.startswith("gate."):
        entry = package + entry.removeprefix("gate")
    import_module(entry).main(socket.socket(fileno=int(descriptor)))


if __name__ == "__main__":
    main()
elif __name__ == "__mp_main__":  # multiprocessing runs the main file again in each new interpreter
    import_module(f"{load_gate()}.process.children").refuse_tools()
