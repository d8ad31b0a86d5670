"""The made-up shop that the support agent works for: one SQLite file, filled on first use."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

SEED = Path(__file__).with_name("shop.sql")
FILE = "example-shop.sqlite3"  # in the working directory, which is the agent's own folder


@contextmanager
def visit(tool: str, **received: Any) -> Iterator[sqlite3.Connection]:
    """One transaction, which also notes in `activity` what the tool received."""
    with closing(sqlite3.connect(FILE, timeout=30)) as shop, shop:
        shop.row_factory = sqlite3.Row
        shop.execute("BEGIN IMMEDIATE")
        if not shop.execute("SELECT 1 FROM sqlite_master").fetchone():
            # Not executescript(), which would commit and let a second caller seed as well.
            for statement in SEED.read_text(encoding="utf-8").split(";\n"):
                shop.execute(statement)
        shop.execute("INSERT INTO activity VALUES (?, ?)", (tool, json.dumps(received)))
        yield shop
