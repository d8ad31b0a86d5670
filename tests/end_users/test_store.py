import pytest

from tests.agents.runs import Runs
from tests.end_users.conftest import refusal


def test_a_graph_searches_the_store_by_meaning(stack):
    runs = Runs(stack)
    sent = {"folder": "graph", "keep": ["my dog", "good pizza", "much rain"], "query": "food"}
    assert runs.output(runs.start("notes", sent)) == {"found": ["good pizza"]}


@pytest.fixture
def store(sdk, stack):
    return sdk(token=stack.token("olga", "operator")).store


def keys(found):
    return [item["key"] for item in found["items"]]


def test_a_search_is_ranked_filtered_and_paged(store):
    store.put_item(["a", "b"], "plain", {"text": "pizza"}, index=False)
    for text in ("cat", "pasta and sun", "pizza"):
        store.put_item(["a", "b"], text, {"text": text, "long": len(text) > 5})
    found = store.search_items(["a"], query="food")
    assert keys(found) == ["pizza", "pasta and sun", "cat", "plain"]
    assert [item["score"] for item in found["items"]] == pytest.approx([1, 0.5**0.5, 0, None])
    assert keys(store.search_items(["a"], query="food", offset=1, limit=1)) == ["pasta and sun"]
    assert keys(store.search_items(["a"], query="pet", filter={"long": True})) == ["pasta and sun"]
    assert store.list_namespaces(prefix=["a"]) == {"namespaces": [["a", "b"]]}

    store.put_item(["a", "b"], "pizza", {"text": "rain"})
    store.delete_item(["a", "b"], "cat")
    assert keys(store.search_items(["a"], query="food")) == ["pasta and sun", "pizza", "plain"]


def test_a_graph_finds_what_a_client_stored(store, stack):
    store.put_item(["both"], "Rex", {"text": "a dog"})
    runs = Runs(stack)
    sent = {"folder": "both", "keep": ["sun"], "query": "pet"}
    assert runs.output(runs.start("notes", sent)) == {"found": ["Rex"]}
    assert store.get_item(["both"], "sun")["value"] == {"text": "sun"}


def test_an_item_that_has_expired_is_gone(store, stack):
    store.put_item(["brief"], "k", {}, ttl=5)
    assert store.get_item(["brief"], "k")["value"] == {}
    stack.sql("UPDATE store SET expires_at = expires_at - interval '6 min' RETURNING key")
    assert store.get_item(["brief"], "k") is None


def test_bad_input_and_a_failed_model_store_nothing(store):
    assert refusal(store.put_item, ["bad"], "k", {"text": "fail"}) == 503
    assert refusal(store.put_item, ["bad"], "k", {"text": "\0"}) == 422
    assert refusal(store.put_item, ["bad"], "k" * 5000, {}) == 422
    assert refusal(store.put_item, [], "k", {}) == 422
    assert refusal(store.put_item, ["bad"], "k", {}, ttl=1e-9) == 422
    assert refusal(store.search_items, ["bad"], filter={"n": {"$near": 1}}) == 422
    assert keys(store.search_items(["bad"])) == []


def test_each_end_user_has_a_store_of_their_own(sdk, store, stack):
    store.put_item(["mine"], "staff", {})
    ann, star = sdk("ann@a.example").store, sdk("*").store
    ann.put_item(["mine"], "k", {"n": 1})
    assert ann.get_item(["mine"], "k")["namespace"] == ["mine"]
    assert keys(ann.search_items([])) == ["k"]
    assert ann.list_namespaces(max_depth=1) == {"namespaces": [["mine"]]}
    assert star.get_item(["mine"], "k") is None
    assert (keys(star.search_items([])), star.list_namespaces()) == ([], {"namespaces": []})
    developer = sdk(token=stack.token("dev", "developer")).store
    assert refusal(developer.search_items, []) == 403


def test_a_handler_may_choose_the_namespace(sdk):
    sdk("ann").store.put_item(["team", "plans"], "k", {"n": 1})
    assert sdk("bob").store.get_item(["team", "plans"], "k")["namespace"] == [
        "teams",
        "blue",
        "plans",
    ]


@pytest.mark.parametrize("name", ["welcome-none", "welcome-true"])
def test_a_handler_that_lets_any_namespace_through_opens_nobody_elses(sdk, store, name):
    store.put_item(["payroll"], "k", {"n": 1})
    own = sdk(name).store
    assert own.get_item(["payroll"], "k") is None
    own.put_item(["payroll"], "k", {"n": 2})
    assert own.get_item(["payroll"], "k")["value"] == {"n": 2}
    assert store.get_item(["payroll"], "k")["value"] == {"n": 1}


def test_a_handler_that_checks_the_namespace_opens_the_one_that_graphs_have(sdk, store):
    store.put_item(["checked-a", "memories"], "k", {"n": 1})
    first, second = sdk("checked-a").store, sdk("checked-b").store
    assert first.get_item(["checked-a", "memories"], "k")["value"] == {"n": 1}
    assert refusal(second.get_item, ["checked-a", "memories"], "k") == 403
    first.put_item(["blue"], "k", {"n": 2})
    assert second.get_item(["blue"], "k")["value"] == {"n": 2}
    assert refusal(second.get_item, ["end users", "shop", "ann"], "k") == 403
