"""The made-up shop that the support agent works for: one SQLite file, filled on first use."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from nace_review.server.datadir import default_data_dir, open_private

SEED = Path(__file__).with_name("shop.sql")


def path() -> Path:
    folder = os.environ.get("NACE_REVIEW_DATA_DIR") or default_data_dir()
    return Path(folder).expanduser() / "example-shop.sqlite3"


@contextmanager
def visit(tool: str, **received: Any) -> Iterator[sqlite3.Connection]:
    """One transaction, which also notes in `activity` what the tool received."""
    if not path().exists():  # closing it while another thread has it open would drop its locks
        open_private(path()).close()
    with closing(sqlite3.connect(path(), timeout=30)) as shop, shop:
        shop.row_factory = sqlite3.Row
        shop.execute("BEGIN IMMEDIATE")
        if not shop.execute("SELECT 1 FROM sqlite_master").fetchone():
            # Not executescript(), which would commit and let a second caller seed as well.
            for statement in SEED.read_text(encoding="utf-8").split(";\n"):
                shop.execute(statement)
        shop.execute("INSERT INTO activity VALUES (?, ?)", (tool, json.dumps(received)))
        yield shop
