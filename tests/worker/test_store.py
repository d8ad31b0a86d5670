import pytest

from tests.support.world import node_graph


@pytest.mark.parametrize("value", ["Likes tea.", "", ["a", 1], 0, {"text": "Likes tea."}])
def test_any_json_value_comes_back_as_it_does_from_the_store_in_memory(world, request, value):
    found, space = [], ("preferences", str(request.node.callspec.indices["value"]))

    def work(state, runtime):
        runtime.store.put(space, "ann", value)
        found.append(runtime.store.get(space, "ann").value)
        found.extend(item.value for item in runtime.store.search(space))

    world.start(node_graph(work)).ends()
    assert found == [value, value]
