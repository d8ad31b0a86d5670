"""A run's page shows under "This run" only what that run added to the thread."""

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain_core.messages import AIMessage

from gate.testing import ScriptedChatModel, tool_call
from nace_review.runs.models import RunMessage


@pytest.mark.parametrize("pay", ["async"], indirect=True)
@pytest.mark.parametrize("make", [create_agent, create_deep_agent])
@pytest.mark.parametrize("cancelled", [False, True])
def test_a_follow_up_does_not_repeat_earlier_tool_output(world, pay, make, cancelled):
    script = [tool_call("pay", amount=1), tool_call("pay", amount=2), AIMessage("Done.")]
    first = world.start(make(ScriptedChatModel(script), [pay]))
    first.approve()
    card = first.card()
    first.cancel() if cancelled else first.approve(card)
    first.rests()
    follow_up = world.send(first.agent, "And again.", first.thread_id)  # the script starts over
    for _ in range(2):
        follow_up.approve()
    follow_up.ends()
    lines = RunMessage.objects.filter(run=follow_up.id).order_by("id")
    texts = [line.message["text"] for line in lines]
    shown = [text for text in texts if text.startswith(("paid", "Please", "And"))]
    assert shown == ["And again.", "paid 1 EUR", "paid 2 EUR"]
