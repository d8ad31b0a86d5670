"""The API, the run's page and notifications, against the real server."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import schemathesis
from axe_playwright_python.sync_playwright import Axe
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.run_pages.test_run_pages import png
from tests.support.programs import wait_for
from tests.support.receiver import Receiver
from tests.support.stack import Stack

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    project = Path(__file__).with_name("project")
    with Stack(folder, agents_dir=project, env={"GO_FILE": folder / "go"}) as running:
        running.run("agents", "sync")
        yield running


@pytest.fixture
def api(stack):
    (stack.folder / "go").unlink(missing_ok=True)
    return stack.client("dana", "developer", "reviewer")


def start(api, agent="clerk", sent="Pay Ann."):
    return api.post("/api/v1/runs", json={"agent": agent, "input": sent}).json()["id"]


def wait(api, run, **query):
    return api.get(f"/api/v1/runs/{run}/wait", params=query).json()


def approve(api, run):
    (call,) = wait(api, run)["calls"]
    assert api.post(f"/api/v1/calls/{call['id']}/decision", json={"type": "approve"}).is_success


def test_a_long_poll_follows_a_run_to_its_end_and_a_webhook_tells_of_it(stack, api):
    with Receiver() as receiver:
        form = {"name": "ends", "kind": "webhook", "enabled": "on", "on_end": "on"}
        form |= {"remind_minutes": 0, "url": f"http://{receiver.address}/"}
        stack.session("olga", "operator").post("/admin/notifications/channel/add/", data=form)
        run = start(api)
        approve(api, run)
        ended = wait(api, run)
        assert (ended["status"], ended["calls"]) == ("succeeded", [])
        assert ended["output"]["messages"][-1]["content"] == "It is paid."
        (item,) = wait_for(lambda: receiver.received)[0].json["data"]["items"]
        assert (item["id"], item["status"]) == (run, "succeeded")
        stack.sql("UPDATE notifications_channel SET enabled = false")


def test_one_request_starts_or_decides_and_then_waits(stack, api):
    (stack.folder / "go").touch()
    started = api.post("/api/v1/runs/wait", json={"agent": "clerk", "input": "Pay Ann."})
    assert (started.status_code, started.json()["status"]) == (201, "waiting")
    path = f"/api/v1/calls/{started.json()['calls'][0]['id']}/decision/wait"
    assert api.post(path, json={"type": "approve"}).json()["status"] == "succeeded"
    assert api.post(path, json={"type": "approve"}).status_code == 409
    assert api.post("/api/v1/runs/wait", content="[" * 100_000).status_code == 422


def test_a_long_poll_times_out_and_never_gives_a_stale_waiting(stack, api):
    run = start(api)
    assert wait(api, run)["status"] == "waiting"
    # As when a worker waits in place, and has yet to notice the decision.
    stack.sql("UPDATE ledger_call SET status = 'approved' WHERE run_id = %s", run)
    assert wait(api, run, timeout=0.1)["status"] == "running"
    with ThreadPoolExecutor() as pool:
        polled = pool.submit(wait, api, run)
        stack.sql("UPDATE runs_run SET status = 'failed' WHERE id = %s", run)  # with no event
        assert polled.result()["status"] == "failed"
    others = [stack.client(), stack.client(token="x"), stack.client("dora", "developer")]
    assert [each.get(f"/api/v1/runs/{run}/wait").status_code for each in others] == [401, 401, 404]
    assert list(wait(api, run, timeout="nan")["fields"]) == ["timeout"]


def test_the_runs_socket_is_for_those_who_may_see_it_and_closes_when_they_may_not(stack, api):
    url = f"ws://127.0.0.1:{stack.port}/ws/runs/{start(api)}/"

    def socket(*who):
        headers = {"Authorization": f"Bearer {stack.token(*who)}"}
        return connect(url, additional_headers=headers, proxy=None)

    with pytest.raises(InvalidStatus):
        socket("dora", "developer")
    with socket("rex", "reviewer") as watching:
        assert json.loads(watching.recv(30)) == {"type": "ready"}
        stack.sql("UPDATE auth_user SET is_active = false WHERE username = 'rex'")
        with pytest.raises(ConnectionClosed):
            for _ in range(20):
                watching.recv(30)


@pytest.fixture
def tab(stack, api, browser):
    page, faults = stack.page(browser, "dana"), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda note: note.type == "error" and faults.append(note.text))
    yield page
    page.context.close()
    assert faults == []


def accessible(page):
    found = Axe().run(page)
    assert not found.violations_count, found.generate_report()


def test_a_run_is_started_watched_live_and_continued_in_the_browser(stack, api, tab):
    tab.goto("/runs/new/")
    tab.get_by_role("link", name="clerk").click()
    tab.get_by_label("Message").fill("Pay Ann, slowly.")
    tab.get_by_label("Images").set_input_files({"name": "a.png", "mimeType": "", "buffer": png()})
    accessible(tab)
    tab.get_by_role("button", name="Start run").click()
    timeline, draft = tab.locator("#timeline"), tab.locator("#draft")
    expect(timeline).to_contain_text("Waiting for a reviewer")
    expect(timeline.locator("img")).to_have_js_property("naturalWidth", 4)
    approve(api, tab.url.split("/")[-2])
    expect(draft).to_contain_text("It is <b>paid</b>.")
    expect(timeline).to_contain_text("Paid 5 to ann.")
    (stack.folder / "go").touch()
    expect(tab.locator("#run")).to_contain_text("Succeeded")
    expect(timeline).to_contain_text("Goodbye.")
    expect(timeline).to_contain_text("Approved by dana")
    expect(draft).to_be_hidden()
    accessible(tab)
    tab.get_by_label("Message").fill("Once more.")
    tab.get_by_role("button", name="Send").click()
    expect(timeline).to_contain_text("Waiting for a reviewer")
    expect(timeline.locator("[data-role=user]")).to_have_count(2)
    tab.once("dialog", lambda dialog: dialog.accept())
    tab.get_by_role("button", name="Cancel run").click()
    expect(tab.locator("#ending")).to_contain_text("Cancelled by dana")


def test_a_failed_run_is_retried_from_its_page_and_shows_its_result(stack, api, tab):
    run = start(api, "flaky", {"item": "hat"})
    tab.goto(f"/runs/{run}/")
    expect(tab.locator("#ending")).to_contain_text("The warehouse is shut.")
    (stack.folder / "go").touch()
    tab.get_by_role("button", name="Retry").click()
    expect(tab.locator("#timeline")).to_contain_text("Which colour of hat?")
    (question,) = wait(api, run)["interrupts"]
    api.post(f"/api/v1/interrupts/{question['id']}/answer", json={"value": "teal"})
    expect(tab.locator("#ending")).to_contain_text("teal")


def test_the_apis_docs_load_from_this_server_under_its_policy(stack, tab):
    asked = []
    tab.on("request", lambda request: asked.append(request.url))
    tab.goto("/api/v1/docs")
    tab.get_by_text("Decide Call", exact=True).click()
    expect(tab.get_by_text("One decision wins.")).to_be_visible()
    assert all(url.startswith((stack.url, "data:")) for url in asked)


def test_generated_requests_get_no_server_error(stack, api):
    schema = schemathesis.openapi.from_dict(api.get("/api/v1/openapi.json").json())
    run = start(api)
    real = {"runs": run, "calls": wait(api, run)["calls"][0]["id"]}
    headers = {"Authorization": api.headers["Authorization"]}
    quick = {"deadline": None, "suppress_health_check": list(HealthCheck), "database": None}

    @settings(max_examples=6, derandomize=True, phases=[Phase.generate], **quick)
    @given(data=st.data())
    def fuzz(operation, data):
        mode = data.draw(st.sampled_from(schemathesis.GenerationMode))
        case = data.draw(operation.as_strategy(generation_mode=mode) | operation.as_strategy())
        if "{id}" in case.path and data.draw(st.booleans()):
            case.path_parameters["id"] = real.get(case.path.split("/")[3], run)
        assert case.call(base_url=stack.url, headers=headers).status_code < 500

    for found in schema.get_all_operations():
        if not found.ok().path.endswith("/wait"):
            fuzz(found.ok())


@pytest.mark.parametrize(
    ("method", "path", "status", "detail"),
    [
        ("GET", "/api/v2/runs", 404, "no such route"),
        ("POST", "/api/v1/runs/", 404, "ends in a slash"),
        ("GET", "/api/v1/nothing/wait", 404, "no such route"),
        ("DELETE", "/api/v1/agents", 405, "takes GET, not DELETE"),
        ("GET", "/api/v1/runs/wait", 405, "takes POST, not GET"),
    ],
)
def test_a_wrong_path_or_method_is_answered_in_json(api, method, path, status, detail):
    response = api.request(method, path)
    assert (response.status_code, "allow" in response.headers) == (status, status == 405)
    assert detail in response.json()["detail"]
