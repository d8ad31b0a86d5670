"""Which judges the environment names. It imports no model, so pages may ask."""

from __future__ import annotations

import os

from gate.core.verdict import DREX
from gate.drex.hosts import drex_is_on

JUDGE = "NACE_REVIEW_JUDGE"
SHADOW = "NACE_REVIEW_SHADOW_JUDGE"


def judge_name(setting: str = JUDGE) -> str:
    """Empty if there is none."""
    name = os.environ.get(setting, "").strip()
    if name.lower() == "drex" or (not name and setting == JUDGE and drex_is_on()):
        return DREX
    return "" if name.lower() == "off" else name
