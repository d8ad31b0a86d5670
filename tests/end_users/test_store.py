from tests.agents.runs import Runs


def test_a_graph_searches_the_store_by_meaning(stack):
    runs = Runs(stack)
    sent = {"folder": "graph", "keep": ["my dog", "good pizza", "much rain"], "query": "food"}
    assert runs.output(runs.start("notes", sent)) == {"found": ["good pizza"]}
