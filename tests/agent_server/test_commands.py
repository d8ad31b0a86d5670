import asyncio

import pytest
from langgraph_sdk import get_client

from tests.agent_server.conftest import say, texts

pytestmark = pytest.mark.filterwarnings("ignore:`client.threads.stream")


@pytest.fixture
def with_thread(stack):
    def run(graph, work):
        async def main():
            token = stack.token("dev", "developer")
            async with (
                get_client(url=f"{stack.url}/langgraph", api_key=token) as client,
                client.threads.stream(assistant_id=graph) as thread,
                asyncio.timeout(30),
            ):
                return await work(thread)

        return asyncio.run(main())

    return run


def test_messages_come_block_by_block(with_thread):
    async def work(thread):
        await thread.run.start(input=say('mail {"to": "Bo"}'))
        messages = [each async for each in thread.messages]
        return [await each.output for each in messages], await thread.output

    (calling, answer), output = with_thread("clerk", work)
    assert calling.tool_calls[0]["args"] == {"to": "Bo"}
    assert answer.text == texts(output)[-1] == "I heard: mailed Bo"


def test_an_interrupt_is_a_request_for_input(with_thread):
    async def work(thread):
        await thread.run.start(input={"steps": []})
        seqs = []
        async for event in thread.events:
            seqs.append(event["seq"])
            data = event["params"]["data"]
            if event["method"] == "input.requested":
                answer = {"interrupt_id": data["interrupt_id"], "response": "Al", "namespace": []}
                await thread._send_command("input.respond", answer)
            if event["method"] == "values" and data.get("steps"):
                return seqs, data

    seqs, values = with_thread("form", work)
    assert seqs == sorted(set(seqs))
    assert values["steps"] == ["Hello, Al"]
