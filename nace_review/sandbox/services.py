"""The ways to our Postgres and Redis, and to programs that would act for an agent unconfined."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import psycopg
from django.conf import settings
from psycopg import pq
from psycopg.conninfo import conninfo_to_dict

POSTGRES_PORT, REDIS_PORT = 5432, 6379
USUAL_SOCKET_FOLDERS = ("/run/postgresql", "/tmp")

Address = str | tuple[str, int]  # a socket's path, or a host and port


def closed_ports() -> frozenset[int]:
    """A port closes for every host, and an agent's own database may well be on the usual one.

    So that one stays open if our server, when tried, asks for a password.
    """
    return frozenset(
        address[1]
        for _, address, asks in _doors(settings.DATABASE_URL, settings.REDIS_URL)
        if isinstance(address, tuple) and not (asks and address[1] in (POSTGRES_PORT, REDIS_PORT))
    )


def without_password() -> list[tuple[str, Address]]:
    doors = _doors(settings.DATABASE_URL, settings.REDIS_URL)
    return [(name, address) for name, address, asks in doors if not asks]


def sockets() -> list[str]:
    doors = _doors(settings.DATABASE_URL, settings.REDIS_URL)
    found = [address for _, address, _ in doors if isinstance(address, str)]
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
def _doors(database_url: str, redis_url: str) -> list[tuple[str, Address, bool]]:
    """Scaled mode's services: a name, an address, and whether a password is asked for there."""
    if not database_url:
        return []
    doors: list[tuple[str, Address, bool]] = []
    for host, port in _addresses(database_url):
        by_socket = not host or host.startswith("/")
        # A server on this machine has both ways in, and may trust whoever has our user id.
        if by_socket or host in ("localhost", "::1") or host.startswith("127."):
            for folder in [host] if host.startswith("/") else USUAL_SOCKET_FOLDERS:
                if os.path.exists(path := f"{folder}/.s.PGSQL.{port}"):
                    doors.append(("Postgres", path, _postgres_asks(database_url, folder, port)))
        if not by_socket or _has_tcp(database_url):
            host = "localhost" if by_socket else host
            doors.append(("Postgres", (host, port), _postgres_asks(database_url, host, port)))
    parts = urlsplit(redis_url)
    address = (parts.hostname or "localhost", parts.port or REDIS_PORT)
    return [*doors, ("Redis", address, _redis_asks(redis_url))]


def _has_tcp(url: str) -> bool:
    try:
        with psycopg.connect(url, connect_timeout=3) as connection:
            return connection.execute("SHOW listen_addresses").fetchone() != ("",)
    except psycopg.Error:
        return True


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
    try:
        # libpq gives up, before it sends anything, as soon as the server asks for proof.
        psycopg.connect(url, host=host, port=port, require_auth="none", connect_timeout=3).close()
    except psycopg.OperationalError as error:
        return "server requested" in str(error)
    return False


def _redis_asks(url: str) -> bool:
    import redis  # here, since every command loads this module and embedded mode has no Redis

    parts = urlsplit(url)
    anonymous = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    try:
        with redis.Redis.from_url(anonymous, socket_timeout=3, socket_connect_timeout=3) as client:
            client.ping()
    except redis.RedisError as error:
        return isinstance(error, redis.AuthenticationError)
    return False
