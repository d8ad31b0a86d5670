import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_every_setting_is_in_the_manual():
    source = (ROOT / "nace_review/settings.py").read_text()
    read = re.findall(r'(?:env\.\w+|_count|_choice|_path|_url)\("([A-Z_]+)"', source)
    manual = (ROOT / "docs/settings.md").read_text()
    assert "DATA_DIR" in read
    assert [name for name in read if f"`NACE_REVIEW_{name}`" not in manual] == []
