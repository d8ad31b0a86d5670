import asyncio

from channels.layers import InMemoryChannelLayer

from nace_review.runs import events


def test_events_still_arrive_after_a_quiet_spell_that_outlasts_the_layers_membership(monkeypatch):
    layer = InMemoryChannelLayer()
    monkeypatch.setattr(events, "get_channel_layer", lambda: layer)
    monkeypatch.setattr(events, "REJOIN", 0.01)
    monkeypatch.setattr(events, "_hub", None)

    async def listen():
        events.use_loop(asyncio.get_running_loop())
        heard = asyncio.Queue()
        async with events.listening(heard.put_nowait), asyncio.timeout(5):
            layer.groups.clear()
            while heard.empty():
                events.publish("messages", "a run", 1)
                await asyncio.sleep(0.01)
        return heard.get_nowait()

    assert asyncio.run(listen())["run"] == "a run"
