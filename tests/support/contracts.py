"""A contract for import-linter, which by itself sees only the top package of an outside import."""

import ast
from importlib.util import find_spec
from pathlib import Path

from importlinter import Contract, ContractCheck, fields, output


def violations(source, libraries):
    """The lines that import a private name of these libraries, or assign to one of their names."""
    nodes, names = list(ast.walk(ast.parse(source))), set()
    for node in nodes:
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            path = ".".join(filter(None, [getattr(node, "module", ""), alias.name]))
            if path.startswith(libraries):
                names.add((alias.asname or alias.name).split(".")[0])
                if "._" in path:
                    yield node.lineno
    for node in nodes:
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "setattr":
            owner = node.args[0]
        elif isinstance(node, ast.Attribute) and (
            isinstance(node.ctx, ast.Store) or (node.attr[0] == "_" and node.attr[-2:] != "__")
        ):
            owner = node.value
        else:
            continue
        if set(ast.unparse(owner).split(".")[:1]) & names:
            yield node.lineno


class InternalsInOnePackage(Contract):
    package = fields.StringField()
    libraries = fields.ListField(subfield=fields.StringField())

    def check(self, graph, verbose):
        found = []
        for root in self.session_options["root_packages"]:
            folder = Path(find_spec(root).origin).parent
            for file in sorted(folder.rglob("*.py")):
                path = file.relative_to(folder.parent)
                if not path.is_relative_to(self.package.replace(".", "/")):
                    lines = violations(file.read_text(), tuple(self.libraries))
                    found += [f"{path}:{line}" for line in lines]
        return ContractCheck(kept=not found, metadata={"found": found})

    def render_broken_contract(self, check):
        for place in check.metadata["found"]:
            output.print_error(f"{place} patches a library or uses a private name of it.")
