import pytest

from tests.support.contracts import violations


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        ("from langgraph._internal._constants import RESUME", [1]),
        ("from langgraph.types import (\n    Command,\n    _Hidden as Shown,\n)", [1]),
        ("import langchain_core._api", [1]),
        ("from langchain_core.tools import BaseTool\nBaseTool.run = print", [2]),
        ("from langgraph import types\nsetattr(types.Command, 'goto', 1)", [2]),
        ("from langgraph import types\ntypes._hidden()", [2]),
        ("from langgraph.types import Command\nfrom os import _exit\nCommand.__name__", []),
    ],
)
def test_the_import_contract_finds_patches_and_private_names(source, lines):
    assert list(violations(source, ("langchain", "langgraph"))) == lines
