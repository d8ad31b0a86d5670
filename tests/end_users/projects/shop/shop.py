from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt


@tool
def refund(amount: int) -> str:
    """Gives money back."""
    return f"Refunded {amount}."


def answer(state, config, runtime):
    user = config["configurable"]["langgraph_auth_user"]
    if state["messages"][-1].content == "refund":
        return {"messages": [("ai", refund.invoke({"amount": 5}))]}
    if state["messages"][-1].content == "pass":
        interrupt("Ready?")
        return {"messages": [("ai", user["pass"].upper())]}
    if state["messages"][-1].content == "labels":
        labels = [config["metadata"].get(name) for name in ("owner", "graph_id", "assistant_id")]
        return {"messages": [("ai", str([*labels, config["configurable"].get("size")]))]}
    name, tier = runtime.server_info.user.identity, config["configurable"]["tier"]
    return {"messages": [("ai", f"{tier}{name} of {user['team']}")]}


def graph(config):
    user = config["configurable"].get("langgraph_auth_user")
    made = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer")
    if user:
        made.add_node(f"for {user.team}", lambda state: {}).add_edge("answer", f"for {user.team}")
    return made.compile()
