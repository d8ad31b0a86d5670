"""Scaled mode as a company runs it: behind nginx with TLS, with single sign-on."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect
from ruamel.yaml import YAML

from nace_review.accounts.roles import Role
from tests.server.payments import approve, hold, paid, payer_stack
from tests.support.programs import free_port, listening, need, wait_for
from tests.support.stack import PASSWORD, Process

ROOT = Path(__file__).parents[2]
# The provider vouches for a local user's address, and for a role.
CLAIMS = {"sub": "sam", "preferred_username": "ada", "email": "ada@review.example"}


@contextmanager
def running(command, port):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: listening(port), what=command[0])
            yield
        finally:
            process.terminate()


def nginx(folder, port, upstream):
    """The command that runs the shipped configuration, with a certificate of its own."""
    files = ["-keyout", folder / "review.key", "-out", folder / "review.crt"]
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    subprocess.run([need("openssl"), *request, *files], check=True, capture_output=True)
    site = (ROOT / "deploy/nginx.conf").read_text().replace("/etc/ssl", str(folder))
    site = site.replace("443", f"127.0.0.1:{port}").replace("http://127.0.0.1:8000", upstream)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}\n"
        f"http {{ access_log off; {paths}\n{site} }}"
    )
    return [need("nginx", "/usr/sbin/nginx"), "-e", "stderr", "-c", folder / "nginx.conf"]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder, tls, sso = tmp_path_factory.mktemp("deployment"), free_port(), free_port()
    env = {
        "NACE_REVIEW_PUBLIC_URL": f"https://localhost:{tls}",
        "NACE_REVIEW_METRICS_TOKEN": "for-prometheus",
        "NACE_REVIEW_OIDC_URL": f"http://127.0.0.1:{sso}/",  # as Auth0 writes its issuer
        "NACE_REVIEW_OIDC_CLIENT_ID": "nace",
        "NACE_REVIEW_OIDC_CLIENT_SECRET": "the-client-secret",
    }
    stack = payer_stack(folder, env, scaled=True, workers=2)
    stack.public = env["NACE_REVIEW_PUBLIC_URL"]
    claims = json.dumps(CLAIMS | {"email_verified": True, "groups": ["operator"]})
    provider = [sys.executable, "-m", "oidc_provider_mock", "-p", str(sso), "--user-claims", claims]
    # Two web processes and two workers meet an empty database at the same moment.
    port = free_port()
    stack.others.append(
        Process(stack, "web-1", ["serve", "--port", str(port)], lambda: listening(port))
    )
    with running(nginx(folder, tls, stack.url), tls), stack, running(provider, sso):
        yield stack


@pytest.fixture(scope="module")
def api(stack):
    client = stack.client("ada", *Role)
    client.headers["X-Forwarded-Proto"] = "https"
    return client


@pytest.fixture
def visitor(stack, browser):
    with browser.new_context(base_url=stack.public, ignore_https_errors=True) as context:
        yield context.new_page()


def test_the_deployment_check_is_clean(stack):
    assert "no issues" in stack.run("check", "--deploy", "--fail-level", "WARNING").stdout


def test_plain_http_is_sent_to_the_public_address_except_for_probes(stack):
    plain = stack.client(token="for-prometheus")
    assert plain.get("/account/").headers["location"] == f"{stack.public}/account/"
    assert plain.get("/healthz", headers={"Host": "pod.invalid"}).status_code == 200
    assert "nace_review_workers 2.0" in plain.get("/metrics").text
    assert plain.get("/api/v1/runs").status_code == 301


def test_cookies_forms_and_the_socket_work_through_the_proxy(stack, api, visitor):
    visitor.goto("/")
    visitor.get_by_label("Username").fill(stack.user("rita", "reviewer"))
    visitor.get_by_label("Password").fill(PASSWORD)
    with visitor.expect_websocket() as opened:
        visitor.get_by_role("button", name="Sign in", exact=True).click()
    assert opened.value.url.startswith("wss://")
    cookies = {cookie["name"]: cookie for cookie in visitor.context.cookies()}
    assert cookies["nace_session"]["httpOnly"]
    assert all(cookie["secure"] for cookie in cookies.values())

    call = hold(api, "Behind Glass Ltd")
    expect(visitor.get_by_text("Behind Glass Ltd").first).to_be_visible(timeout=30_000)
    approve(api, call)
    assert paid(stack) == ["Behind Glass Ltd"]


def test_single_sign_on_makes_a_new_account_with_no_role(stack, api, visitor):
    stack.sql("UPDATE auth_user SET email = %s WHERE username = 'ada'", CLAIMS["email"])
    # The provider's own page takes its styles from the internet.
    visitor.route(
        lambda url: "//localhost" not in url and "//127.0.0.1" not in url,
        lambda route: route.abort(),
    )

    def sign_on():
        visitor.context.clear_cookies()
        visitor.goto("/account/")
        visitor.get_by_role("button", name="single sign-on").click()
        visitor.get_by_role("button", name="sam").click()
        visitor.wait_for_url(f"{stack.public}/**")

    sign_on()
    expect(visitor.get_by_text("You have no role yet")).to_be_visible()
    name = visitor.get_by_role("heading", level=1).inner_text()
    assert name != "ada"
    assert visitor.goto("/admin/").status == 403
    assert stack.sql("SELECT kind FROM audit_entry WHERE subject = %s", f"user:{name}")

    visitor.goto("/accounts/oidc/sso/login/callback/?code=forged&state=forged")
    expect(visitor.get_by_text("did not complete")).to_be_visible()

    stack.user(name, "operator")
    sign_on()
    assert visitor.goto("/admin/").status == 200

    stack.sql("UPDATE auth_user SET is_active = false WHERE username = %s", name)
    sign_on()
    expect(visitor.get_by_text("switched off")).to_be_visible()


def test_celery_wakes_a_worker_for_a_run_that_no_sweep_would_find(stack, api):
    stack.sql("""
    CREATE FUNCTION too_new() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN NEW.queued_at = now() + interval '1 hour'; RETURN NEW; END $$;
    CREATE TRIGGER too_new BEFORE INSERT OR UPDATE ON runs_run
        FOR EACH ROW EXECUTE FUNCTION too_new()
    """)
    try:
        approve(api, hold(api, "Doorbell Ltd"))
    finally:
        stack.sql("DROP FUNCTION too_new CASCADE")
    assert paid(stack)[-1] == "Doorbell Ltd"


def test_readiness_names_what_is_missing_and_logs_are_json_without_secrets(stack, api):
    def missing():
        return [part for part, ready in api.get("/readyz").json().items() if not ready]

    assert missing() == []
    stack.run("worker", "--check")
    stack.redis.stop()
    assert missing() == ["redis"]
    assert api.get("/healthz").status_code == 200
    stack.redis.start()
    approve(api, hold(api, "Private Payee"))
    assert [worker.stop() for worker in stack.workers] == [0, 0]
    assert missing() == ["workers"]
    assert stack.run("worker", "--check", check=False).returncode == 1

    log = "".join(worker.log for worker in stack.workers)
    lines = [line for line in log.splitlines() if line and "Warm shutdown" not in line]
    assert all(json.loads(line)["level"] for line in lines)
    for secret in ("Private Payee", "the-client-secret", api.headers["Authorization"][7:]):
        assert secret not in log + stack.web.log

    stack.postgres.stop()
    assert api.get("/healthz").status_code == api.get("/readyz").status_code == 503


def test_compose_publishes_only_the_web_port_and_has_no_default_secret():
    services = YAML(typ="safe").load(ROOT / "docker-compose.yml")["services"]
    assert [name for name, service in services.items() if "ports" in service] == ["web"]
    assert [name for name, service in services.items() if "healthcheck" not in service] == [
        "migrate"
    ]
    assert ":?" in services["web"]["environment"]["NACE_REVIEW_SECRET_KEY"]
    assert ":?" in services["postgres"]["environment"]["POSTGRES_PASSWORD"]
    flag, password = services["redis"]["command"][-2:]
    assert flag == "--requirepass"
    assert f":{password}@" in services["web"]["environment"]["NACE_REVIEW_REDIS_URL"]
