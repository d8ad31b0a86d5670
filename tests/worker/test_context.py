from dataclasses import dataclass

import pytest
from langgraph.graph import START, MessagesState, StateGraph

from gate.process.loading.shapes import context_schema_of
from nace_review.errors import Invalid
from nace_review.runs.actions import start_run
from tests.support.world import DEV, Running


@dataclass
class Whose:
    customer: str = "nobody"


@dataclass
class Needed:
    customer: str


def start(world, schema, context):
    """Gives the run, and what its node saw."""
    seen = {}

    def look(state, config, runtime):
        seen.update(config["configurable"], context=runtime.context)

    builder = StateGraph(MessagesState, context_schema=schema).add_node(look)
    graph = builder.add_edge(START, "look").compile()
    agent = world.agent(graph, {"context_schema": context_schema_of(graph)})
    run = Running(world, start_run(agent, "Hi.", context=context, acting_user=DEV))
    run.ends()
    return run, seen


@pytest.mark.parametrize(("schema", "context"), [(Whose, Whose()), (Needed, None), (None, None)])
def test_with_no_context_a_run_has_its_schemas_defaults(world, schema, context):
    assert start(world, schema, None)[1]["context"] == context


def test_an_older_graph_finds_the_context_in_its_config_but_stays_on_its_thread(world):
    sent = {"customer": "ann", "thread_id": "another", "checkpoint_ns": "x", "odd": "\ud800"}
    run, seen = start(world, None, sent)
    assert (seen["customer"], seen["thread_id"], seen["context"]) == ("ann", run.thread_id, sent)
    assert seen["checkpoint_ns"].startswith("look:")


def test_a_mistyped_field_is_refused_before_anything_is_queued(world):
    with pytest.raises(Invalid, match=r"context\.custmer: There is no such field"):
        start(world, Whose, {"custmer": "ann"})
