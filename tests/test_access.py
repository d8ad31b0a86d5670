"""Walks every page, API route and socket as each kind of visitor. The list is support/routes.py."""

import io
import re
from contextlib import nullcontext
from datetime import timedelta

import pytest
from django.apps import apps
from django.contrib.auth.models import Group
from django.db import transaction
from django.test import Client
from django.urls import get_resolver
from django.utils import timezone
from PIL import Image
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from gate import Policy
from gate.core.messages import Message
from gate.judges.evaluation.promotion import train
from gate.judges.evaluation.records import read_records
from nace_review import asgi
from nace_review.accounts.actions import add_group, create_token
from nace_review.accounts.actor import SYSTEM, Actor
from nace_review.agents.actions import ensure_outside_agent, register
from nace_review.agents.models import Agent, AgentKind
from nace_review.audit.models import AuditEntry
from nace_review.judging.models import Candidate
from nace_review.ledger.models import Standing
from nace_review.notifications.models import Channel, Delivery, SlackLink
from nace_review.runs import events
from nace_review.runs.models import Blob, Run, RunMessage
from nace_review.runs.outside import open_run
from tests.agent_server import routes as agent_server
from tests.inbox import rows
from tests.support import labelled, routes
from tests.support.stack import Stack

PEOPLE = {
    "reviewer": ("reviewer", "finance"),
    "stranger": ("reviewer", "legal"),
    "operator": ("operator",),
    "developer": ("developer",),
    "other developer": ("developer",),
    "newcomer": (),
}
PRIVATE = "only-for-finance"
LISTED = [*routes.API, *routes.PAGES, *routes.ADMIN]


def all_routes(patterns, prefix=""):
    for each in patterns:
        # The admin has two routes that are regular expressions.
        route = prefix + re.sub(r"\^?\(\?P(<\w+>).*?\)(/?)\$", r"\1\2", str(each.pattern))
        yield from (
            all_routes(each.url_patterns, route) if hasattr(each, "url_patterns") else [route]
        )


def test_every_route_is_listed():
    assert set(all_routes(get_resolver().url_patterns)) == {
        line[1] for line in (*LISTED, *agent_server.ROUTES)
    }
    assert set(all_routes(asgi.routes)) == {*routes.SOCKETS, "ws/runs/<uuid:run_id>/", ""}


class Site:
    """One of everything, with PRIVATE in whatever only some may see."""

    def __init__(self, make_user, folder):
        users = {name: make_user(name.replace(" ", "-"), *held) for name, held in PEOPLE.items()}
        self.client = Client()
        self.tokens = {name: create_token(user=users[name], acting_user=SYSTEM) for name in users}
        for name, slug in {"agent": "billing", "other agent": "mailer"}.items():
            ensure_outside_agent(slug, acting_user=SYSTEM)
            self.tokens[name] = create_token(agent_slug=slug, acting_user=SYSTEM)

        run = rows.waiting_run("billing", starter=users["developer"])
        run.agent.reviewer_groups.set(Group.objects.filter(name="finance"))
        picture = io.BytesIO()
        Image.new("RGB", (4, 4)).save(picture, "PNG")
        Blob.objects.create(thread=run.thread, digest="d1", data=picture.getvalue())
        said = Message("user", PRIVATE)
        call = rows.hold(args={"to": PRIVATE}, run=run, messages=[said], brief={"images": ["d1"]})
        line = RunMessage.objects.create(
            run=run, thread=run.thread, message=said.to_json(), images=["d1"]
        )
        interrupt = rows.ask(PRIVATE, run=run)

        outside = open_run(None, "", acting_user=Actor(None, "agent:billing", agent="billing"))
        Run.objects.filter(outside=True).update(lease_until=timezone.now() + timedelta(hours=1))
        Agent.objects.filter(slug="billing").update(kind=AgentKind.GRAPH)  # So that runs can start.
        calls = read_records(labelled.write_lines(folder / "calls.jsonl", labelled.records()))
        candidate = Candidate.objects.create(result=train(calls, Policy(), None))
        channel = Channel.objects.create(name="ops", url="json://127.0.0.1")
        Delivery.objects.create(channel=channel, event="test", state="sent")

        given = rows.hold(args={"to": PRIVATE}, run=run, status="approved")
        until = timezone.now() + timedelta(hours=1)
        Standing.objects.create(call=given, agent=run.agent, span="run", until=until, words=PRIVATE)

        self.values = {
            "standing id": given.id,
            "standing call_id": given.id,
            "call_id": call.id,
            "calls id": call.id,
            "run_id": run.id,
            "runs id": run.id,
            "interrupt_id": interrupt.id,
            "interrupts id": interrupt.id,
            "run": outside.id,
            "call": rows.hold(args={"to": PRIVATE}, run=outside, status="rejected").id,
            "digest": "d1",
            "line_id": line.id,
            "slug": "billing",
            "front-desks slug": register("d", kind=AgentKind.FRONT_DESK, acting_user=SYSTEM).slug,
            "policy number": 1,
            "judge number": candidate.pk,
            "token_id": users["reviewer"].tokens.get().pk,
            "link_id": SlackLink.objects.create(user=users["reviewer"]).pk,
            "app_label": "auth",
            "user object_id": users["newcomer"].pk,
            "group object_id": add_group("spare", acting_user=SYSTEM).pk,
            "agent object_id": run.agent_id,
        }
        for model in routes.MODELS:
            first = apps.get_model(*model.split("/")).objects.order_by("pk")[0]
            self.values.setdefault(f"{model.split('/')[1]} object_id", first.pk)
        self.cookies = {}
        for name, user in users.items():
            client = Client()
            client.force_login(user)
            self.cookies[name] = client.cookies.output(attrs=[], header="", sep=";")

    def path(self, route):
        def value(found):
            keys = [f"{word} {found[1]}" for word in route.split("/")] + [found[1]]
            return str(next((self.values[key] for key in keys if key in self.values), "0"))

        return "/" + re.sub(r"<(?:\w+:)?(\w+)>", value, route)

    def visit(self, who, method, route, body):
        """Return the status, the text and whether it wrote to the audit log. Nothing is kept."""
        by_token = route in {line[1] for line in routes.API}
        headers = {"Authorization": f"Bearer {self.tokens[who]}"} if who in self.tokens else {}
        if who in self.cookies and not by_token:
            headers = {"Cookie": self.cookies[who]}
        self.client.cookies.clear()
        options = {"content_type": "application/json"} if by_token and method != "GET" else {}
        send = getattr(self.client, method.lower())
        with transaction.atomic():
            before = AuditEntry.objects.count()
            response = send(self.path(route), body, headers=headers, follow=False, **options)
            text = response.getvalue().decode(errors="replace")
            wrote = AuditEntry.objects.count() > before
            transaction.set_rollback(True)
        turned_back = "/login/" in response.get("Location", "") and "logout" not in route
        return 401 if turned_back else response.status_code, text, wrote


@pytest.fixture
def site(transactional_db, make_user, tmp_path, monkeypatch):
    """Committed, because long polls read it through connections of their own."""
    # The test client gives each request a loop of its own, where no event can arrive.
    monkeypatch.setattr(events, "listening", lambda *args: nullcontext())
    return Site(make_user, tmp_path)


def test_each_route_lets_in_exactly_those_listed(site):
    faults = []
    for methods, route, expected, *body in LISTED:
        for method in methods.split():
            admitted = set()
            for who in routes.EVERYONE:
                sent = body[0] if body and method == "POST" else {}
                status, text, wrote = site.visit(who, method, route, sent)
                if status not in (401, 403, 404):
                    admitted.add(who)
                if status in (405, 500) or (wrote and who not in expected):
                    faults.append(f"{method} /{route}: {status} for {who}; wrote: {wrote}")
                if PRIVATE in text and who not in routes.SEES | routes.AGENT:
                    faults.append(f"{method} /{route} shows {who} another's call")
            if admitted != expected:
                faults.append(f"{method} /{route}: wrong for {sorted(admitted ^ expected)}")
    assert not faults, "\n".join(faults)


def test_the_api_has_no_unlisted_method_and_takes_no_cookie(client, make_user):
    paths = Client().get("/api/v1/openapi.json").json()["paths"]
    documented = {(method.upper(), path) for path in paths for method in paths[path]}
    listed = {(line[0], re.sub(r"<(\w+)>", r"{\1}", f"/{line[1]}")) for line in routes.API}
    assert documented <= listed
    client.force_login(make_user("olga", "operator"))
    assert client.get("/api/v1/calls").status_code == 401


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("sockets")) as stack:
        yield stack


def open_socket(stack, route, headers):
    url = f"ws://127.0.0.1:{stack.port}/{route}"
    return connect(url, additional_headers=headers, proxy=None, open_timeout=60)


def gets_in(stack, route, headers):
    try:
        with open_socket(stack, route, headers):
            return True
    except InvalidStatus as refusal:
        status = refusal.response.status_code
    assert status == 403
    return False


def from_page(client, origin):
    return {"Cookie": f"nace_session={client.cookies['nace_session']}", "Origin": origin}


def test_each_socket_lets_in_exactly_those_listed_and_only_from_our_own_pages(stack):
    sessions = {name: stack.session(name.replace(" ", "-"), *held) for name, held in PEOPLE.items()}
    visitors = {name: from_page(client, stack.url) for name, client in sessions.items()}
    visitors["anonymous"] = {"Origin": stack.url}
    visitors["agent"] = {"Authorization": f"Bearer {stack.agent_token('billing')}"}
    for route, expected in routes.SOCKETS.items():
        assert {who for who in visitors if gets_in(stack, route, visitors[who])} == expected
        for origin in ("https://elsewhere.invalid", "http://127.0.0.1:1", "null", ""):
            assert not gets_in(stack, route, from_page(sessions["operator"], origin))
    assert not gets_in(stack, "ws/nothing/", visitors["operator"])


@pytest.mark.parametrize("route", routes.SOCKETS)
def test_signing_out_closes_a_socket(stack, route):
    session = stack.session("reviewer", "reviewer")
    with open_socket(stack, route, from_page(session, stack.url)) as socket:
        session.post("/accounts/logout/")
        with pytest.raises(ConnectionClosed):
            while True:
                socket.recv(timeout=30)
