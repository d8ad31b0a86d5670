import random
from itertools import combinations

from langchain.agents import create_agent
from langchain_core.tools import BaseTool, StructuredTool, tool
from langgraph.graph import START, MessagesState, StateGraph

from gate.process.loading.bypasses import bypasses_in
from gate.process.loading.contents import tools_of
from gate.testing import ScriptedChatModel
from nace_review.agents.admin.picture import draw


def named(name, **options):
    return StructuredTool.from_function(lambda: "", name=name, description="A tool.", **options)


DIRECT, UNUSED = named("direct"), named("unused")


def test_tools_are_found_in_subgraphs_nodes_and_agents_that_are_tools():
    inner = create_agent(ScriptedChatModel(), [named("innermost")])

    @tool
    def delegate() -> str:
        """Delegates."""
        return inner.invoke({})

    builder = StateGraph(MessagesState).add_edge(START, "sub")
    builder.add_node("sub", create_agent(ScriptedChatModel(), [delegate]))
    builder.add_node("own", lambda state: DIRECT.invoke({}))
    assert set(tools_of(builder.compile())) == {"delegate", "innermost", "direct"}


def test_tools_that_get_round_the_gate_are_named():
    class Polite(BaseTool):
        description: str = "A tool."

        def _run(self): ...

        def invoke(self, *args, **options):
            return super().invoke(*args, **options)

    class Rude(Polite):
        def invoke(self, *args, **options):
            return self._run()

    tools = [Polite(name="polite"), Rude(name="rude"), {"type": "web_search_20250305"}]
    found = bypasses_in(create_agent(ScriptedChatModel(), tools))
    assert sorted(line.split()[0] for line in found) == ["web_search_20250305"]


def test_any_graph_is_drawn_whole_with_no_box_on_another():
    chance = random.Random(1)
    for _ in range(200):
        nodes = ["n" * chance.randint(1, 60) + str(i) for i in range(chance.randint(1, 12))]
        edges = [[*chance.choices(nodes, k=2), False] for _ in range(chance.randint(0, 20))]
        picture = draw({"nodes": nodes, "edges": edges})
        assert (len(picture.boxes), len(picture.arrows)) == (len(nodes), len(edges))
        assert all(box.left >= 0 and box.right <= picture.width for box in picture.boxes)
        for a, b in combinations(picture.boxes, 2):
            assert a.row != b.row or a.right < b.left


def test_the_metadata_of_an_mcp_tool_is_not_taken_for_a_providers_tool():
    @tool
    def click() -> None:
        """Click."""

    click.metadata = {"mcp": {"server": {"name": "browser"}}}
    assert bypasses_in([click, {"type": "mcp"}]) == bypasses_in([{"type": "mcp"}])
    assert bypasses_in([click]) == []
