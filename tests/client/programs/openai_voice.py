"""A realtime session tries a handoff that pays, twice. A second session then tries it too."""

import asyncio
import json

from agents.realtime import (
    InputAudio,
    RealtimeAgent,
    RealtimeRunner,
    UserMessageItem,
    realtime_handoff,
)
from agents.realtime.model_events import RealtimeModelItemUpdatedEvent, RealtimeModelToolCallEvent
from agents.realtime.testing import ScriptedRealtimeModel
from pydantic import BaseModel

done, told = [], []


class Payment(BaseModel):
    to: str


async def talk(*calls):
    till = RealtimeAgent("till", handoffs=[RealtimeAgent("clerk")])
    paying = realtime_handoff(till, on_handoff=lambda _, p: done.append(p.to), input_type=Payment)
    model = ScriptedRealtimeModel(strict=False)
    async with await RealtimeRunner(RealtimeAgent("desk", handoffs=[paying]), model=model).run():
        said = UserMessageItem(item_id="u", content=[InputAudio(transcript="Pay Cy.")])
        await model.emit(RealtimeModelItemUpdatedEvent(said))
        for number, (agent, args) in enumerate(calls):
            call = RealtimeModelToolCallEvent(
                f"transfer_to_{agent}", f"c{number}", json.dumps(args)
            )
            await model.emit(call)
            while not (sent := [e for e in model.sent_events if hasattr(e, "tool_call")][number:]):
                await asyncio.sleep(0.02)
            told.append(sent[0].output.partition(":")[0])


asyncio.run(talk(("till", {"to": "eve"}), ("till", {"to": "bo"}), ("clerk", {})))
asyncio.run(talk(("till", {"to": "eve"})))
print(json.dumps([done, told]))
