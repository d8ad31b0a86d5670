"""The middleware after a summary has taken the user's words out of the state."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from gate import NaceAutoModeMiddleware
from gate.testing import ScriptedChatModel, tool_call

THREAD = {"configurable": {"thread_id": "1"}}


@pytest.fixture
def paid():
    return []


@pytest.fixture
def build(classifier, drex, paid):
    """Each agent is new, as in another process. It makes the payments given, and then stops."""
    drex.judge(0, 0, 1)

    @tool
    def pay(amount: int) -> str:
        """Pays."""
        paid.append(amount)
        return "paid"

    def make(saver, *amounts):
        turns = [tool_call("pay", amount=amount) for amount in amounts]
        model = ScriptedChatModel(lambda messages: turns.pop(0) if turns else "Done.")
        writer = ScriptedChatModel(lambda messages: "They want everything paid.")
        summaries = SummarizationMiddleware(writer, trigger=("messages", 4), keep=("messages", 1))
        middleware = [summaries, NaceAutoModeMiddleware(classifier=classifier)]
        return create_agent(model, [pay], middleware=middleware, checkpointer=saver)

    return make


def say(words):
    return {"messages": [("user", words)]}


def requests_seen(drex):
    state = drex.requests[-1]["state"]
    return state["original_request"], state["latest_user_message"]


@pytest.mark.parametrize("saver", [None, InMemorySaver])
def test_calls_are_still_allowed_and_judged_by_the_words_themselves(build, drex, paid, saver):
    state = build(saver and saver(), 1, 2, 3, 4, 5).invoke(say("Pay five bills."), THREAD)
    assert "Pay five bills." not in [message.text for message in state["messages"]]
    assert (paid, requests_seen(drex)) == ([1, 2, 3, 4, 5], ("Pay five bills.",) * 2)


@pytest.mark.parametrize("awaited", [False, True])
def test_another_process_finds_them_in_the_checkpoints(build, drex, paid, awaited):
    saver = InMemorySaver()
    for words, amounts in [("Pay the rent.", (1, 2, 3)), ("Thanks.", ()), ("And the tax.", (4, 5))]:
        agent = build(saver, *amounts)
        sent = (say(words), THREAD)
        asyncio.run(agent.ainvoke(*sent)) if awaited else agent.invoke(*sent)
    assert (paid, requests_seen(drex)) == ([1, 2, 3, 4, 5], ("Pay the rent.", "And the tax."))


def test_words_that_it_never_had_still_make_it_ask(build, paid):
    summary = HumanMessage("They want it paid.", additional_kwargs={"lc_source": "summarization"})
    saver = InMemorySaver()
    state = build(saver, 1).invoke({"messages": [summary, ("user", "Go on.")]}, THREAD)
    assert "__interrupt__" in state and not paid
    build(saver).invoke(Command(resume={"type": "approve"}), THREAD)
    assert paid == [1]
