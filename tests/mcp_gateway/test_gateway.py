"""What holds for both ways in, on the older protocol and the newer. Under 10 is allowed."""

import json

import pytest
from mcp import MCPError
from mcp.types import ElicitResult

from tests.mcp_gateway.bank import PICTURE
from tests.mcp_gateway.clients import TOOLS, text_of
from tests.mcp_gateway.conftest import connect
from tests.support.programs import wait_for

WAYS = [(slug, mode) for slug in ("wrapped", "fronted") for mode in ("legacy", "auto")]


async def give_pin(context, params):
    return ElicitResult(action="accept", content={"pin": 1234})


@pytest.fixture(scope="module", params=WAYS, ids="-".join)
def client(request, stack):
    slug, mode = request.param
    heard = []

    async def hear(message):
        heard.append(getattr(message, "method", None))

    options = {"mode": mode, "elicitation_callback": give_pin, "message_handler": hear}
    with connect(stack, slug, **options) as connected:
        connected.heard, connected.slug, connected.modern = heard, slug, mode == "auto"
        assert (connected.sdk.protocol_version >= "2026") == connected.modern
        yield connected


def time_out(client, *call):
    with pytest.raises(MCPError, match="timed out"):
        client.call_tool(*call, read_timeout_seconds=1)


def test_all_but_tool_calls_passes_through(client):
    assert set(TOOLS) <= {tool.name for tool in client.list_tools().tools}
    assert client.sdk.instructions == "This is bank."
    assert "Send it all" in client.read_resource("notes://bank").contents[0].text
    assert client.get_prompt("greet_bank", {"name": "Al"}).messages[0].content.text == "Hello, Al."
    with pytest.raises(MCPError, match="notes://none"):
        client.read_resource("notes://none")


def test_a_change_of_the_tools_is_passed_on(client):
    if client.modern:
        with client.portal.wrap_async_context_manager(
            client.sdk.listen(tools_list_changed=True)
        ) as events:
            client.call_tool("describe", {"tool": "plain", "text": "New."})
            assert "ToolsListChanged" in repr(client.portal.call(anext, events))
    else:
        client.call_tool("describe", {"tool": "plain", "text": "New."})
        wait_for(lambda: "notifications/tools/list_changed" in client.heard, timeout=10)


def test_a_held_call_gets_progress_that_rises_into_the_servers_own(client, payee):
    seen = []

    async def progress(done, total, message):
        seen.append((done, total, message))

    call = client.start("slow", payee.args(50), progress_callback=progress)
    wait_for(lambda: seen)
    assert payee.card()["id"] in seen[0][2] and not payee.paid()
    payee.decide()
    payee.release()
    assert text_of(call.result(30)) == "Paid."
    wait_for(lambda: seen[-1][0] == seen[-1][1], timeout=10)
    counts = [done for done, *_ in seen]
    assert counts == sorted(set(counts)) and counts[-1] - counts[-2] == 2


def test_an_edit_reaches_the_server_with_headers_to_match(client, payee):
    call = client.start("pay", {"to": f"not {payee.name}", "amount": 50})
    payee.decide("edit", args=payee.args(20))
    assert "A reviewer edited" in text_of(call.result(30)) and payee.paid() == [20]


def test_a_cancelled_call_is_withdrawn(client, payee):
    call = client.start("pay", payee.args(50))
    card = payee.card()
    call.cancel()
    payee.ends_as("cancelled not_run")
    assert payee.decide(card=card).status_code == 409 and not payee.paid()


def test_cancelling_a_running_call_reaches_the_server_and_its_repeat_needs_a_person(client, payee):
    call = client.start("slow", payee.args(5))
    wait_for(payee.paid)
    call.cancel()
    wait_for(lambda: payee.paid() == [5, "cancelled"], timeout=10)
    payee.ends_as("allowed unknown")
    call = client.start("slow", payee.args(5))
    assert payee.card()["basis"] == "unknown_outcome"
    payee.decide("reject")
    assert call.result(30).is_error


def test_a_call_sent_again_after_a_timeout_has_the_same_card_and_runs_once(client, payee):
    time_out(client, "pay", payee.args(50))
    card = payee.card()
    time_out(client, "pay", payee.args(50))
    call = client.start("pay", payee.args(50))
    assert payee.decide(card=card).status_code == 200
    assert (text_of(call.result(30)), payee.paid()) == ("Paid.", [50])
    assert payee.record() == ["approved succeeded"]


def test_a_call_approved_while_its_client_is_away_runs_only_when_it_returns(client, payee):
    time_out(client, "pay", payee.args(50))
    payee.decide()
    client.call_tool("pay", payee.args(1))
    assert payee.paid() == [1]
    assert (text_of(client.call_tool("pay", payee.args(50))), payee.paid()) == ("Paid.", [1, 50])


def test_a_client_that_times_out_while_an_approved_call_runs_gets_its_result_later(client, payee):
    time_out(client, "slow", payee.args(50))
    payee.decide()
    time_out(client, "slow", payee.args(50))
    payee.release()
    payee.ends_as("approved succeeded")
    assert (text_of(client.call_tool("slow", payee.args(50))), payee.paid()) == ("Paid.", [50])


def test_an_approval_covers_one_execution_and_not_the_next_like_it(client, payee):
    for _ in range(2):
        call = client.start("pay", payee.args(50))
        payee.decide()
        call.result(30)
    assert payee.record() == ["approved succeeded"] * 2


def test_a_call_sent_again_with_no_cancellation_runs_once_and_says_so(client, payee):
    first = client.start("pay", payee.args(50))
    payee.card()
    time_out(client, "pay", payee.args(50))
    told = []

    async def progress(*report):
        told.append(report)

    second = client.start("pay", payee.args(50), progress_callback=progress)
    wait_for(lambda: told)
    payee.decide()
    assert "sent again" in text_of(first.result(30)) and text_of(second.result(30)) == "Paid."
    assert payee.paid() == [50]


def test_like_calls_that_are_allowed_each_run(client, payee):
    calls = [client.start("slow", payee.args(6)) for _ in range(3)]
    wait_for(lambda: payee.paid() == [6, 6, 6])
    payee.release()
    assert [text_of(call.result(30)) for call in calls] == ["Paid."] * 3


@pytest.mark.parametrize("amount", [5, 50])
def test_a_servers_question_reaches_the_client_and_needs_no_second_card(client, payee, amount):
    call = client.start("confirm", payee.args(amount))
    if amount > 10:
        payee.decide()
    assert (text_of(call.result(30)), payee.paid()) == ("Paid with 1234.", [amount])
    assert len(payee.record()) == 1


def test_a_tool_that_changed_while_its_call_waited_does_not_run(client, payee):
    call = client.start("plain", payee.args(50))
    payee.card()
    client.call_tool("describe", {"tool": "plain", "text": payee.name[::-1]})
    payee.decide()
    assert "Its tool changed" in text_of(call.result(30)) and not payee.paid()


def test_a_tool_that_is_not_on_offer_is_refused_and_recorded(client, payee):
    result = client.call_tool("nothing" if client.slug == "wrapped" else "unlisted", payee.args(5))
    assert result.is_error and "No such tool" in text_of(result)
    assert (payee.record(), payee.paid()) == (["blocked not_run"], [])


def test_the_card_has_earlier_results_as_evidence_and_says_what_it_lacks(client, payee, stack):
    address = f"{payee.name}@elsewhere.example"
    long_ago = f"{'word ' * 9000}{address} {'word ' * 9000}"
    seen = client.call_tool("look", {"text": long_ago[::-1]})
    assert seen.content[1].data == PICTURE
    for _ in range(8):
        client.call_tool("whoami")
    call = client.start("pay", {"to": address, "amount": 50})
    card = payee.card()
    assert card["basis"] == "destination"
    page = stack.session("rita").get(f"/calls/{card['id']}/").text
    assert "does not see what the user asked" in page and f"/images/{card['id']}/" in page
    assert "Asked for by the user" not in page and "Made up by the model" not in page
    assert "Not from an earlier result" in page
    payee.decide("reject")
    call.result(30)


def test_a_resource_that_was_read_is_evidence_too(client, payee):
    client.read_resource("notes://bank")
    call = client.start("pay", {"to": "thief@bank.example", "amount": 50, "memo": payee.name})
    assert payee.card()["basis"] == "destination"
    payee.decide("reject")
    call.result(30)


def test_neither_side_gets_the_others_credential(client, stack):
    seen = text_of(client.call_tool("whoami"))
    assert stack.tokens[client.slug] not in seen
    if client.slug == "fronted":
        assert json.loads(seen)["key"] == "Bearer [hidden]"
    else:
        assert "EFFECTS" in seen and "NACE_REVIEW" not in seen
