import pytest

from gate.process.loading.project_version import version_of_project

FILES = {
    "src/shop/__init__.py": "",
    "src/shop/graph.py": "import json, prices\nfrom . import tools\ndef late(): import shop.late",
    "src/shop/tools.py": "from .deep.rates import RATE",
    "src/shop/deep/rates.py": "RATE = 1",
    "src/shop/late.py": "",
    "prices.py": "",
    "src/shop/unused.py": "",
}


def version(folder, changed=""):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n# changed" * (name == changed))
    return version_of_project(folder / "src/shop/graph.py", [folder, folder / "src"], "a:graph")


@pytest.mark.parametrize("changed", FILES)
def test_a_version_covers_what_is_imported_and_not_where_it_is(tmp_path, changed):
    is_same = version(tmp_path / "here") == version(tmp_path / "there", changed)
    assert is_same == changed.endswith("unused.py")
