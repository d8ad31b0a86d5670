"""The ways to our Postgres and Redis, and to programs that would act for an agent unconfined."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import psycopg
import redis
from django.conf import settings
from psycopg import pq
from psycopg.conninfo import conninfo_to_dict

POSTGRES_PORT, REDIS_PORT = 5432, 6379
USUAL_SOCKET_FOLDERS = ("/run/postgresql", "/tmp")


def closed_ports() -> frozenset[int]:
    return _closed_ports(settings.DATABASE_URL, settings.REDIS_URL)


def sockets() -> list[str]:
    found = []
    if settings.DATABASE_URL:
        # A server on this machine has a socket too, where it may trust whoever has our user id.
        for host, port in _addresses(settings.DATABASE_URL):
            local = host in ("", "localhost", "::1") or host.startswith("127.")
            folders = [host] if host.startswith("/") else USUAL_SOCKET_FOLDERS if local else []
            found += [f"{folder}/.s.PGSQL.{port}" for folder in folders]
    # systemd starts any program that its own user asks for.
    session = os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.geteuid()}"
    found += [f"{session}/bus", f"{session}/systemd/private"]
    if os.geteuid() == 0:
        found += ["/run/systemd/private", "/run/dbus/system_bus_socket"]
    return [os.path.realpath(path) for path in found if os.path.exists(path)]


def private_files() -> Iterator[Path | str]:
    """What would let an agent sign in as us."""
    if not settings.DATABASE_URL:
        if (host := str(settings.DATABASES["default"].get("HOST", ""))).startswith("/"):
            yield host  # the folder of the embedded Postgres's socket
        return
    options, home = _options(settings.DATABASE_URL), Path.home()
    if not options.get("password"):
        yield options.get("passfile") or home / ".pgpass"
    if options.get("service"):
        yield os.environ.get("PGSERVICEFILE") or home / ".pg_service.conf"
    yield options.get("sslkey") or home / ".postgresql" / "postgresql.key"
    yield from parse_qs(urlsplit(settings.REDIS_URL).query).get("ssl_keyfile", [])


@functools.cache
def _closed_ports(database_url: str, redis_url: str) -> frozenset[int]:
    """A port closes for every host, and an agent's own database may well be on the usual one.

    So that one stays open if our server, when tried, asks for a password.
    """
    closed = set()
    for host, port in _addresses(database_url) if database_url else ():
        if port != POSTGRES_PORT or not _postgres_asks(database_url, host, port):
            closed.add(port)
    if redis_url:
        port = urlsplit(redis_url).port or REDIS_PORT
        if port != REDIS_PORT or not _redis_asks(redis_url):
            closed.add(port)
    return frozenset(closed)


def _options(url: str) -> dict[str, str]:
    """With what the PG… variables add."""
    defaults = {o.keyword.decode(): o.val.decode() for o in pq.Conninfo.get_defaults() if o.val}
    return defaults | {name: str(value) for name, value in conninfo_to_dict(url).items()}


def _addresses(url: str) -> list[tuple[str, int]]:
    options = _options(url)
    hosts = (options.get("host") or options.get("hostaddr", "")).split(",")
    ports = [int(port or POSTGRES_PORT) for port in options.get("port", "").split(",")]
    return list(zip(hosts, ports * len(hosts), strict=False))


def _postgres_asks(url: str, host: str, port: int) -> bool:
    if not host or host.startswith("/"):
        host = "localhost"
    try:
        # libpq gives up, before it sends anything, as soon as the server asks for proof.
        psycopg.connect(url, host=host, port=port, require_auth="none", connect_timeout=3).close()
    except psycopg.OperationalError as error:
        return "server requested" in str(error)
    return False


def _redis_asks(url: str) -> bool:
    parts = urlsplit(url)
    anonymous = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    try:
        with redis.Redis.from_url(anonymous, socket_timeout=3, socket_connect_timeout=3) as client:
            client.ping()
    except redis.RedisError as error:
        return isinstance(error, redis.AuthenticationError)
    return False
