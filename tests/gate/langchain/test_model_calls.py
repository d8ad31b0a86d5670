from gate.langchain.model_calls import ModelCall, ModelCalls


def test_a_call_is_known_to_its_own_run_of_a_graph_and_to_no_other():
    process = ModelCalls()
    ModelCalls(outer=process, graph_run="ann").conversation.hear([ModelCall("1", "pay", {"n": 5})])
    own, other = (ModelCalls(outer=process, graph_run=run) for run in ("ann", "bob"))
    for stranger in (process, other):
        assert (stranger.names(), stranger.take("pay", {"n": 5}, None)) == (set(), None)
    assert ModelCalls(outer=own, graph_run="subgraph").take("pay", {"n": 5}, None).id == "1"
