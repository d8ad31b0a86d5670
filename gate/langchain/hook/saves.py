"""Two changes to the way that a graph saves and loads its state."""

from collections.abc import Iterator
from typing import Any

from langgraph.pregel import _loop


class _Saved:
    def result(self) -> None: ...

    def __await__(self) -> Iterator[None]:
        return iter(())


def install() -> None:
    loop: Any = _loop
    # Under `durability="sync"`, a subgraph with no checkpointer waits for a save that it never
    # began, and LangGraph fails for want of the attribute.
    loop.PregelLoop._put_checkpoint_fut = _Saved()
    load, async_load = loop.channels_from_checkpoint, loop.achannels_from_checkpoint

    def loading(*args: Any, **options: Any) -> Any:
        return _shown(load(*args, **options), **options)

    async def async_loading(*args: Any, **options: Any) -> Any:
        return _shown(await async_load(*args, **options), **options)

    loop.channels_from_checkpoint, loop.achannels_from_checkpoint = loading, async_loading


def _shown(loaded: Any, saver: Any = None, config: Any = None, **other: Any) -> Any:
    """A checkpointer that has `on_channels` can keep the values that are never saved."""
    if on_channels := getattr(saver, "on_channels", None):
        on_channels(config, loaded[0])
    return loaded
