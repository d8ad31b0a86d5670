"""Prepared SQL for the hot paths, and the threads by which async code reaches the database."""

from __future__ import annotations

import asyncio
import json
import logging
import re
import select
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

import orjson
import psycopg
from django.db import InterfaceError, OperationalError, connections
from django.db.models import BinaryField, JSONField, Model
from django.db.models.base import ModelState
from psycopg.rows import DictRow, dict_row

from nace_review.pool import WarmPool

T = TypeVar("T")
M = TypeVar("M", bound=Model)
Params = Mapping[str, Any] | Sequence[Any]
Unreachable = (OperationalError, InterfaceError)

# Each thread keeps one connection, so this is also the size of the pool.
THREADS = 6
KEPT = 100  # cursors, for each of them
executor = WarmPool(THREADS, "db")
log = logging.getLogger(__name__)


@contextmanager
def cursor(*, binary: bool = False) -> Iterator[psycopg.Cursor[DictRow]]:
    """A server-side cursor on this thread's Django connection, and so in its transaction."""
    wrapper = _connected()
    with wrapper.wrap_database_errors:
        opened = psycopg.Cursor(wrapper.connection, row_factory=dict_row)
        opened.format = psycopg.pq.Format(binary)
        yield opened


def _connected() -> Any:
    wrapper = _unless_broken()
    wrapper.ensure_connection()
    return wrapper


def _unless_broken() -> Any:
    wrapper = connections["default"]
    if wrapper.connection and not wrapper.in_atomic_block and _hung_up(wrapper.connection):
        wrapper.close()
    return wrapper


def _hung_up(connection: psycopg.Connection[Any]) -> bool:
    """Postgres says nothing to an idle client but goodbye, so this check needs no round trip."""
    if connection.closed:
        return True
    news = select.poll()
    news.register(connection.fileno(), select.POLLIN)
    return bool(news.poll(0))


def query(sql: str, params: Params = ()) -> list[DictRow]:
    """Runs one statement, prepared once for each connection.

    Its cursor is kept too: given the very same string again, psycopg reuses its adapters.
    """
    wrapper = _connected()
    kept = vars(wrapper).setdefault("kept_cursors", {})
    known, opened = kept.pop(sql, (sql, None))
    with wrapper.wrap_database_errors:
        if opened is None or opened.connection is not wrapper.connection:
            opened = psycopg.Cursor(wrapper.connection, row_factory=dict_row)
        result = opened.execute(known, params, prepare=True).pgresult
        rows = opened.fetchall() if result.nfields else []
    result.clear()
    values = params.values() if isinstance(params, Mapping) else params
    # A cursor holds on to its last parameters.
    if len(kept) < KEPT and all(len(each) < 2**16 for each in values if isinstance(each, Sized)):
        kept[known] = (known, opened)
    return rows


def statements(beside: str, **fragments: str) -> SimpleNamespace:
    """The `-- name:` sections of the queries.sql beside a module.

    In each, `{name}` stands for one of `fragments`, or for a section above it.
    """
    _, *parts = re.split(r"-- name: (\w+)", Path(beside).with_name("queries.sql").read_text())
    for name, sql in zip(parts[::2], parts[1::2], strict=True):
        fragments[name] = re.sub(r"(?m)^ *--.*\n", "", sql).strip().format(**fragments)
    return SimpleNamespace(**fragments)


def reconnecting(work: Callable[..., T], *args: Any) -> T:
    """For threads outside a request, where nothing else drops a connection that has broken."""
    try:
        return work(*args)
    except Unreachable:
        connections["default"].close()
        raise


def _checked(work: Callable[..., T], *args: Any) -> T:
    _unless_broken()
    return reconnecting(work, *args)


def call(work: Callable[..., T], *args: Any) -> T:
    """Has a database thread do the work, so that no other needs a connection."""
    if executor.runs_this_thread:
        return reconnecting(work, *args)
    return executor.submit(reconnecting, work, *args).result()


async def offload(work: Callable[..., T], *args: Any) -> T:
    return await asyncio.wrap_future(executor.submit(_checked, work, *args))


def in_background(work: Callable[..., Any], *args: Any, after: float = 0) -> threading.Thread:
    """For slow work that nobody waits for. Its thread has a connection only while it lasts."""

    def logged() -> None:
        try:
            work(*args)
        except Exception:
            log.exception("%s failed in the background", work.__name__)
        finally:
            connections["default"].close()

    thread = threading.Timer(after, logged)
    thread.name, thread.daemon = work.__module__, True
    thread.start()
    return thread


def as_json(*instances: Model) -> str:
    """Rows for `json_populate_recordset`, so that an insert is one parameter of any statement."""
    rows = [
        {
            column: prepare(value) if prepare and value is not None else value
            for column, name, prepare in _writers(type(each))
            for value in (getattr(each, name),)
        }
        for each in instances
    ]
    return orjson.dumps(rows).decode()


def instance(model: type[M], row: Mapping[str, Any], prefix: str = "") -> M:
    """A model from a row of `query`. Columns that the row lacks load when they are first read.

    It is made as unpickling would make it, since `Model.__init__` costs as much as the query.
    """
    made = model.__new__(model)
    made._state = ModelState()
    made._state.adding, made._state.db = False, "default"
    vars(made).update(
        (name, convert(row[column], None, None) if convert else row[column])
        for column, name, convert in _readers(model, prefix)
        if column in row
    )
    return made


def columns(
    model: type[Model], alias: str, prefix: str = "", *, without: Sequence[str] = ()
) -> str:
    """The select list that `instance` reads."""
    wanted = (field.column for field in model._meta.concrete_fields if field.name not in without)
    return ", ".join(f'{alias}."{column}" AS "{prefix}{column}"' for column in wanted)


@cache
def _readers(model: type[Model], prefix: str) -> list[tuple[str, str, Any]]:
    return [
        (f"{prefix}{field.column}", field.attname, getattr(field, "from_db_value", None))
        for field in model._meta.concrete_fields
    ]


@cache
def _writers(model: type[Model]) -> list[tuple[Any, str, Any]]:
    def writer(field: Any) -> Any:
        if isinstance(field, BinaryField):
            return lambda value: f"\\x{value.hex()}"
        if isinstance(field, JSONField):  # orjson refuses an integer of more than 64 bits
            return lambda value: orjson.Fragment(json.dumps(value))
        return None if field.is_relation else field.get_prep_value

    return [(field.column, field.attname, writer(field)) for field in model._meta.concrete_fields]
