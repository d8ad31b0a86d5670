"""Each of the three Redis clients, against a real server with a certificate."""

import os
import subprocess
import sys

import pytest

from tests.support.programs import free_port, listening, need, wait_for

CONNECT = """
import asyncio, django, redis
from channels_redis.utils import create_pool, decode_hosts
from django.conf import settings
from nace_review.celery import app

async def layer():
    (host,) = decode_hosts(settings.CHANNEL_LAYERS["default"]["CONFIG"]["hosts"])
    await redis.asyncio.Redis(connection_pool=create_pool(host)).ping()

for connect in (
    lambda: app.connection_for_write().ensure_connection(max_retries=0),
    lambda: redis.from_url(settings.REDIS_URL).ping(),
    lambda: asyncio.run(layer()),
):
    try:
        connect()
        print("connected")
    except Exception as error:
        print("refused" if "certificate verify failed" in str(error) else repr(error))
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its port, and its certificate, which is for 127.0.0.1 alone."""
    folder, port = tmp_path_factory.mktemp("tls"), free_port()
    certify = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=redis"
    certify += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([need("openssl"), *certify.split()], cwd=folder, check=True, capture_output=True)
    options = f"--bind 127.0.0.1 --port 0 --tls-port {port} --tls-auth-clients no"
    options += " --tls-cert-file cert.pem --tls-key-file key.pem"
    command = [need("redis-server"), *options.split(), "--save", ""]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: listening(port), what="Redis")
            yield port, folder / "cert.pem"
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("url", "outcome"),
    [
        ("rediss://127.0.0.1:{port}/0", "refused"),
        ("rediss://localhost:{port}/0?ssl_ca_certs={cert}", "refused"),
        ("rediss://127.0.0.1:{port}/0?ssl_ca_certs={cert}", "connected"),
        ("rediss://127.0.0.1:{port}/0?ssl_cert_reqs=CERT_NONE", "connected"),
    ],
)
def test_every_client_checks_the_chain_and_the_host_name_unless_told_not_to(server, url, outcome):
    env = os.environ | {
        "DJANGO_SETTINGS_MODULE": "nace_review.settings",
        "NACE_REVIEW_DATABASE_URL": "postgresql:///unused",
        "NACE_REVIEW_REDIS_URL": url.format(port=server[0], cert=server[1]),
    }
    done = subprocess.run([sys.executable, "-c", CONNECT], env=env, capture_output=True, text=True)
    assert done.stdout.splitlines() == [outcome] * 3, done.stderr
