"""A local SMTP server that insists on TLS and a password."""

import email
import email.policy
import ssl
import subprocess
from contextlib import contextmanager
from urllib.parse import quote

import environ
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.programs import free_port, need

USER, PASSWORD = "gate@example.com", "p@ss/word#1"


class Mailbox:
    def __init__(self):
        self.received, self.refusals, self.port = [], [], free_port()
        self.login = f"{quote(USER, safe='')}:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}"

    async def handle_DATA(self, server, session, envelope):
        if self.refusals or not session.authenticated:
            return self.refusals.pop() if self.refusals else "530 Sign in first"
        self.received.append(email.message_from_bytes(envelope.content, policy=email.policy.SMTP))
        return "250 OK"


def _check(server, session, envelope, mechanism, given):
    right = (given.login.decode(), given.password.decode()) == (USER, PASSWORD)
    return AuthResult(success=right, handled=False)


@contextmanager
def mail_server(folder, settings, monkeypatch, scheme="smtp+tls"):
    """Makes it the deployment's mail server, and trusts its certificate."""
    certify = "req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=mail"
    certify += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([need("openssl"), *certify.split()], cwd=folder, check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(folder / "cert.pem"))
    tls = {
        "smtp+tls": {"tls_context": context, "require_starttls": True},
        "smtp+ssl": {"ssl_context": context, "auth_require_tls": False},
    }[scheme]
    box = Mailbox()
    settings.EMAIL_URL = f"{scheme}://{box.login}"
    for name, value in environ.Env.email_url_config(settings.EMAIL_URL).items():
        setattr(settings, name, value)
    server = Controller(box, "127.0.0.1", box.port, ready_timeout=30, authenticator=_check, **tls)
    server.start()
    try:
        yield box
    finally:
        server.stop()
