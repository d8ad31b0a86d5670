"""Lets a subgraph with no checkpointer run under `durability="sync"`.

It waits for a save that it never began, and LangGraph fails for want of the attribute.
"""

from collections.abc import Iterator

from langgraph.pregel._loop import PregelLoop


class _Saved:
    def result(self) -> None: ...

    def __await__(self) -> Iterator[None]:
        return iter(())


def install() -> None:
    PregelLoop._put_checkpoint_fut = _Saved()  # type: ignore[assignment]
