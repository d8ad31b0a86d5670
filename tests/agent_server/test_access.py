import re

import pytest

from tests.agent_server.conftest import say, sdk
from tests.agent_server.routes import ROUTES
from tests.support.fuzzing import server_errors
from tests.support.routes import EVERYONE

PRIVATE = "only-for-its-owner"
PEOPLE = {
    "reviewer": ["reviewer"],
    "stranger": ["reviewer", "legal"],
    "operator": ["operator"],
    "developer": ["developer"],
    "other developer": ["developer"],
    "newcomer": [],
}


@pytest.fixture(scope="module")
def tokens(stack):
    people = {name: stack.token(name.replace(" ", "-"), *held) for name, held in PEOPLE.items()}
    return people | dict.fromkeys(["agent", "other agent"], stack.agent_token("outsider"))


def one_of_each(client):
    thread = client.threads.create()["thread_id"]
    client.runs.wait(thread, "clerk", input=say(PRIVATE))
    return {
        "assistant_id": client.assistants.create("nested")["assistant_id"],
        "cron_id": client.crons.create("clerk", schedule="0 0 1 7 *")["cron_id"],
        "namespace": "inner",
        "thread_id": thread,
        "run_id": client.runs.list(thread)[0]["run_id"],
        "checkpoint_id": client.threads.get_state(thread)["checkpoint_id"],
    }


def test_each_route_lets_in_exactly_those_listed(stack, tokens):
    owner, http, faults = sdk(stack, "developer"), stack.client(), []
    ids = one_of_each(owner)
    for methods, route, expected, *body in ROUTES:
        for method in methods.split():
            for who in sorted(EVERYONE):
                ids = one_of_each(owner) if method == "DELETE" and who in expected else ids
                path = "/" + re.sub(r"<(\w+)>", lambda found, ids=ids: ids[found[1]], route)
                path += "?namespace=a&key=k" if route.endswith("store/items") else ""
                headers = {"x-api-key": tokens[who]} if who in tokens else {}
                with http.stream(
                    method, path, json=body[0] if body else {}, headers=headers
                ) as got:
                    streams = "event-stream" in got.headers.get("content-type", "")
                    text = "" if streams else got.read().decode()
                if got.status_code not in ((200, 204) if who in expected else (401, 403, 404)):
                    faults.append(f"{method} /{route}: {got.status_code} for {who}: {text}")
                if PRIVATE in text and who not in ("developer", "operator"):
                    faults.append(f"{method} /{route} shows {who} another's thread")
                ids = one_of_each(owner) if method == "DELETE" and who in expected else ids
    owner.close()
    assert not faults, "\n".join(faults)


def test_no_method_is_unlisted_and_no_cookie_is_taken(stack):
    paths = stack.client().get("/langgraph/openapi.json").json()["paths"]
    documented = {(method.upper(), path) for path in paths for method in paths[path]}
    spelt = ((line[0].split(), re.sub(r"<(\w+)>", r"{\1}", f"/{line[1]}")) for line in ROUTES)
    assert documented <= {(method, path) for methods, path in spelt for method in methods}
    assert stack.session("olga", "operator").post("/langgraph/threads/search").status_code == 401


def test_generated_requests_get_no_server_error(stack):
    with sdk(stack, "fuzzer") as client:
        real = one_of_each(client)
    headers = {"x-api-key": stack.token("fuzzer")}
    assert server_errors(stack.url, headers, real, "clerk") == []
