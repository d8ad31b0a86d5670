from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph


@tool
def refund(amount: int) -> str:
    """Gives money back."""
    return f"Refunded {amount}."


def answer(state, config, runtime):
    user = config["configurable"]["langgraph_auth_user"]
    if state["messages"][-1].content == "refund":
        return {"messages": [("ai", refund.invoke({"amount": 5}))]}
    name, tier = runtime.server_info.user.identity, config["configurable"]["tier"]
    return {"messages": [("ai", f"{tier}{name} of {user['team']}")]}


graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()
