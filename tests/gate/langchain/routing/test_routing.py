import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelChoice
from langgraph.graph import START, MessagesState, StateGraph

from gate import DrexError, NaceModelRouterMiddleware, NaceRouter, Unsure, nace_conditional_edge
from gate.core.modes import Mode, finish
from gate.masking.masker import MASK
from gate.testing import Reply, ScriptedChatModel, tool_call

ROUTES = {"billing": "Money", "tech": "Bugs"}
UNSURE = {"route": {"billing": 0.45, "tech": 0.55}}


def test_a_router_falls_back_when_unsure_or_else_raises(drex, classifier, invoke):
    drex.answers = UNSURE
    assert invoke(NaceRouter(ROUTES, classifier=classifier), "x")["route"] == "tech"
    options = {"classifier": classifier, "min_confidence": 0.5}
    routed = invoke(NaceRouter(ROUTES, fallback="person", **options), "x")
    assert (routed["route"], routed["fell_back"]) == ("person", True)
    with pytest.raises(Unsure):
        invoke(NaceRouter(ROUTES, **options), "x")


def test_a_fallback_does_not_hide_an_error(drex, classifier):
    drex.answers = {"route": "__end__"}
    with pytest.raises(DrexError):
        NaceRouter(ROUTES, classifier=classifier, fallback="tech").invoke("x")


def test_a_branch_gets_the_original_input(drex, classifier, invoke):
    router = NaceRouter(ROUTES, classifier=classifier, state=lambda ticket: ticket["text"])
    chain = router.branch({"billing": lambda ticket: ticket["id"]}, default=lambda _: "other")
    drex.answers = lambda request: {"route": request["state"]}
    assert invoke(chain, {"id": 7, "text": "billing"}) == 7
    assert invoke(chain, {"id": 7, "text": "tech"}) == "other"
    for branches in ({"billing": str}, {"billing": str, "tech": str, "typo": str}):
        with pytest.raises(ValueError, match="These"):
            router.branch(branches)


@pytest.mark.parametrize(("answers", "node"), [({}, "billing"), (UNSURE, "human_review")])
def test_an_edge_leads_to_a_person_when_unsure(drex, classifier, invoke, answers, node):
    drex.answers = answers
    graph = StateGraph(MessagesState)
    for name in (*ROUTES, "human_review"):
        graph.add_node(name, lambda state, name=name: {"messages": name})
    edge = nace_conditional_edge(ROUTES, min_confidence=0.5, classifier=classifier)
    graph.add_conditional_edges(START, edge)
    assert invoke(graph.compile(), {"messages": "Hi"})["messages"][-1].content == node


@pytest.fixture
def agent(classifier):
    def look():
        """Look."""

    choices = {n: ModelChoice(ScriptedChatModel([tool_call("look"), n]), n) for n in ("low", "top")}
    router = NaceModelRouterMiddleware(choices, classifier=classifier)
    return create_agent(ScriptedChatModel(["own"]), [look], middleware=[router])


@pytest.mark.parametrize(
    ("answers", "model", "reason"),
    [
        ({"route": "low"}, "low", "confident"),
        ({"route": {"low": 0.7, "top": 0.3}}, "top", "low_confidence"),
        (Reply.error(401), "top", "error"),
    ],
)
def test_a_model_is_chosen_once_a_run(drex, agent, invoke, answers, model, reason):
    drex.answers = answers
    state = invoke(agent, {"messages": [("user", "Old"), ("ai", "Yes"), ("user", "New")]})
    assert state["messages"][-1].content == model
    route = state["nace_model_route"]
    assert (route["reason"], route["escalated"]) == (reason, model == "top")
    assert [request["state"] for request in drex.requests] == ["New"]


def test_without_a_user_message_the_agents_own_model_answers(drex, agent):
    assert agent.invoke({"messages": [("system", "Go")]})["messages"][-1].content == "own"
    assert not drex.requests


def test_the_classifier_that_picks_a_model_is_sent_no_key(drex, classifier):
    choices = {name: ModelChoice(ScriptedChatModel(script=["Hi"]), name) for name in ROUTES}
    router = NaceModelRouterMiddleware(choices, classifier=classifier)
    finish(router.choose(Mode.BLOCKING, f"Use sk-{'a1' * 20} today"))
    assert drex.requests[-1]["state"] == f"Use {MASK} today"
