"""A model's calls that a node makes by itself, with or without a LangChain tool."""

import asyncio
import sqlite3
import sys
from functools import lru_cache, wraps
from types import SimpleNamespace
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_tool_call
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import InjectedToolArg, StructuredTool, tool
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Send, interrupt
from pydantic import BaseModel

from gate.testing import ScriptedChatModel, tool_call, tool_calls
from tests.support.world import agent_graph, allow, node_graph

BLOCK_ALL = [{"tool": "*", "action": "block"}]
NOTE = tool_call("save_note", text="Likes tea.")


def looping(script, act):
    model = ScriptedChatModel(script)
    builder = StateGraph(MessagesState).add_node("act", act)
    builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_edge(START, "model").add_edge("act", "model")
    route = lambda state: "act" if state["messages"][-1].tool_calls else END  # noqa: E731
    return builder.add_conditional_edges("model", route).compile()


def answering(run_one):
    def act(state):
        calls = state["messages"][-1].tool_calls
        replies = [{"content": run_one(call), "tool_call_id": call["id"]} for call in calls]
        return {"messages": [{"role": "tool", **reply} for reply in replies]}

    return act


@pytest.fixture
def saved():
    return []


@pytest.fixture(params=["async", "sync", "by name", "tool.func", "tool.invoke"])
def notebook(request, saved):
    """A graph whose own node dispatches the model's calls."""

    def save_note(text: str, *, pinned: bool = False, user: Annotated[str, InjectedToolArg]):
        """Saves a note."""
        saved.append((text, user))
        return "saved"

    if request.param == "async":

        async def save_note(text: str, *, user: Annotated[str, InjectedToolArg]):
            """Saves a note."""
            saved.append((text, user))
            return "saved"

        async def act(state):
            calls = state["messages"][-1].tool_calls
            results = await asyncio.gather(*(save_note(**c["args"], user="ann") for c in calls))
            pairs = zip(calls, results, strict=True)
            return {"messages": [ToolMessage(text, tool_call_id=c["id"]) for c, text in pairs]}

        return lambda script: looping(script, act)
    functions, wrapped = {"save_note": save_note}, tool(save_note)
    run_one = {
        "sync": lambda call: save_note(call["args"]["text"], user="ann"),
        "by name": lambda call: functions[call["name"]](**call["args"], user="ann"),
        "tool.func": lambda call: wrapped.func(**call["args"], user="ann"),
        "tool.invoke": lambda call: wrapped.invoke({**call["args"], "user": "ann"}),
    }[request.param]
    return lambda script: looping(script, answering(run_one))


def test_a_block_stops_it_and_the_model_is_told(world, notebook, saved):
    run = world.start(notebook([NOTE]), rules=BLOCK_ALL)
    (reply,) = run.tool_messages
    (call,) = run.calls
    assert (saved, call.status, call.tool_call_id) == ([], "blocked", reply["tool_call_id"])
    assert reply["content"].startswith("deny.blocked")


def test_each_call_of_a_turn_gets_its_own_decision(world, notebook, saved):
    run = world.start(notebook([tool_calls(*[("save_note", {"text": t}) for t in "abc"])]))
    for _ in range(3):
        card = run.cards()[0]
        assert "user" not in card.args
        decide = {
            "a": run.approve,
            "b": lambda card: run.reject(card, "Private."),
            "c": lambda card: run.edit({**card.args, "text": "C"}, card),
        }
        decide[card.args["text"]](card)
    replies = [reply["content"] for reply in run.tool_messages]
    assert (sorted(saved), len(run.calls)) == ([("C", "ann"), ("a", "ann")], 3)
    assert replies[0] == "saved" and "Private." in replies[1]


def test_a_function_is_gated_when_its_model_is_in_the_same_node(world, saved):
    def save_note(text: str):
        saved.append(text)

    def work(state):
        for call in ScriptedChatModel([NOTE]).invoke(state["messages"]).tool_calls:
            save_note(**call["args"])

    run = world.start(node_graph(work))
    assert (run.card().args, saved) == ({"text": "Likes tea."}, [])
    run.approve()
    run.ends()
    assert saved == ["Likes tea."]


def test_a_rejection_holds_on_a_replay_that_does_not_ask_the_model(world, saved):
    def save_note(text: str):
        saved.append(text)

    @task
    def think(messages):
        return ScriptedChatModel([NOTE]).invoke(messages)

    @entrypoint()
    def work(state):
        (call,) = think(state["messages"]).result().tool_calls
        return {"said": save_note(**call["args"])}

    run = world.start(work, {"messages": ["Remember it."]})
    run.reject()
    assert (run.ends().output["said"][:13], saved) == ("deny.rejected", [])


def test_a_function_that_no_model_asked_for_is_ordinary_code(world, saved):
    def save_note(text: str):
        saved.append(text)

    world.start(looping([NOTE], answering(lambda c: save_note("x"))), rules=BLOCK_ALL).ends()
    run = world.start(node_graph(lambda state: save_note("own")), rules=BLOCK_ALL)
    assert (run.ends().calls.count(), saved) == (0, ["own"])
    assert save_note("outside any run") is None and saved[-1] == "outside any run"


def test_a_direct_call_that_is_the_codes_own_still_raises(world, pay):
    async def act(state):
        await pay.ainvoke({"amount": 1})

    run = world.start(looping([NOTE], act), rules=BLOCK_ALL)
    assert run.ends("failed").error.startswith("ToolDenied")


@wrap_tool_call
async def by_middleware(request, handler):
    return ToolMessage("wrote it", tool_call_id=request.tool_call["id"])


def with_no_langchain_model(state):
    function = {"name": "save_note", "arguments": '{"text": "Likes tea."}'}
    turn = {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]}
    return {"messages": [{**turn, "content": ""}, ToolMessage("wrote it", tool_call_id="1")]}


@tool
def save_note(text: str) -> str:
    """Saves a note."""
    return "saved"


@pytest.mark.parametrize(
    "graph",
    [
        looping([NOTE], answering(lambda call: save_note.invoke and "wrote it")),
        agent_graph([NOTE], [save_note], middleware=[by_middleware]),
        node_graph(with_no_langchain_model),
    ],
    ids=["beside its tool", "middleware", "no LangChain model"],
)
def test_a_result_with_no_ruling_is_recorded_as_ungated(world, graph):
    run = world.start(graph, rules=BLOCK_ALL)
    run.ends()
    assert run.lines() == [("save_note", {"text": "Likes tea."}, "ungated", "succeeded")]
    assert run.calls[0].result["text"] == "wrote it"


def test_a_tool_that_the_provider_ran_is_recorded_as_ungated(world):
    blocks = [
        {"type": "server_tool_call", "id": "s", "name": "web_search", "args": {"query": "tea"}},
        {"type": "server_tool_result", "tool_call_id": "s", "status": "success", "output": "hot"},
    ]
    run = world.start(agent_graph([AIMessage(blocks)], []))
    run.ends()
    assert run.lines() == [("web_search", {"query": "tea"}, "ungated", "succeeded")]


def test_structured_output_and_a_wrapped_subgraph_are_not_ungated(world):
    class Answer(BaseModel):
        text: str

    script = [NOTE, tool_call("Answer", text="Done.")]
    inner = agent_graph(script, [save_note], response_format=ToolStrategy(Answer))
    run = world.start(node_graph(lambda state: {"messages": inner.invoke(state)["messages"]}))
    run.approve()
    run.ends()
    assert [(call.name, call.status) for call in run.calls] == [("save_note", "approved")]


FORCE = {"type": "object", "properties": {"force": {"type": "boolean"}}}


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_call_that_does_not_fit_its_schema_goes_back_to_the_model(world, by_hand, saved):
    wipe = StructuredTool(
        name="wipe", description="Wipes.", args_schema=FORCE, func=lambda **args: saved.append(args)
    )
    tools = {"wipe": wipe, "save_note": save_note}
    script = [tool_calls(("wipe", {"force": "true"}), ("save_note", {"text": 5}))]
    act = answering(lambda call: tools[call["name"]].invoke(call["args"]))
    graph = looping(script, act) if by_hand else agent_graph(script, list(tools.values()))
    never = {"tool": "wipe", "action": "block", "when": "args.force == true"}
    run = world.start(graph, rules=[*allow("*"), never])
    forced, noted = (reply["content"] for reply in run.tool_messages)
    assert ("args.force" in forced, "text" in noted, saved) == (True, True, [])
    assert {(call.status, call.basis) for call in run.calls} == {("blocked", "invalid")}
    assert len(run.calls) == 2


def test_a_malformed_call_and_an_unknown_tool_have_a_row(world):
    cut = {"name": "save_note", "args": '{"text": "Lik', "id": "1", "error": None}
    broken = AIMessage("", invalid_tool_calls=[cut], tool_calls=tool_call("nope", n=1).tool_calls)
    model = ScriptedChatModel([broken], disable_streaming=True)
    run = world.start(create_agent(model, [save_note]))
    run.ends()
    assert [(call.name, call.args, call.basis) for call in run.calls] == [
        ("save_note", {"text": '{"text": "Lik'}, "invalid"),
        ("nope", {"n": 1}, "invalid"),
    ]


def test_of_two_calls_with_one_id_the_approved_one_runs(world, pay, paid):
    calls = [{"name": "pay", "args": {"amount": amount}, "id": "same"} for amount in (1, 2)]
    hitl = HumanInTheLoopMiddleware({"pay": True})
    run = world.start(agent_graph([AIMessage("", tool_calls=calls)], [pay], middleware=[hitl]))
    first, second = run.cards()
    run.reject(first)
    run.approve(second)
    run.ends()
    assert (paid, len(run.calls)) == ([2], 2)


def in_sequence(script, *nodes, state=MessagesState):
    model = ScriptedChatModel(script).bind_tools([{"name": "save_note"}])

    def think(state):
        return {"messages": [model.invoke(state["messages"])]}

    steps = [(f"step{number}", node) for number, node in enumerate([think, *nodes])]
    return StateGraph(state).add_sequence(steps).add_edge(START, "step0").compile()


class Planned(MessagesState):
    plan: list


def as_tasks(turn, tools):
    think = task(lambda: ScriptedChatModel([turn]).invoke("Go."))
    tasks = {name: task(each) for name, each in tools.items()}

    @entrypoint()
    def work(state):
        calls = think().result().tool_calls
        return {"said": [tasks[call["name"]](**call["args"]).result() for call in calls]}

    return work


def by_sends(turn, tools):
    def one(sent):
        return {
            "messages": [ToolMessage(tools[sent["what"]](**sent["with"]), tool_call_id=sent["for"])]
        }

    def send(state):
        calls = state["messages"][-1].tool_calls
        return [Send("one", {"what": c["name"], "with": c["args"], "for": c["id"]}) for c in calls]

    builder = in_sequence([turn]).builder
    builder.compiled = False
    return builder.add_node(one).add_conditional_edges("step0", send).compile()


def by_a_plan(turn, tools):
    def plan(state):
        calls = ScriptedChatModel([turn]).invoke("Go.").tool_calls
        return {"plan": [(call["name"], call["args"]) for call in calls]}

    def act(state):
        return {"messages": [("ai", tools[name](**args)) for name, args in state["plan"]]}

    return in_sequence([], plan, act, state=Planned)


def after_a_remark(turn, tools):
    def act(state):
        calls = state["messages"][-2].tool_calls
        return {"messages": [("ai", tools[call["name"]](**call["args"])) for call in calls]}

    return in_sequence([turn], lambda state: {"messages": [("ai", "One moment.")]}, act)


@pytest.mark.parametrize("shape", [as_tasks, by_sends, by_a_plan, after_a_remark])
@pytest.mark.parametrize("second_is_a_tool", [False, True])
def test_calls_are_known_all_through_a_run_and_its_pauses(world, saved, shape, second_is_a_tool):
    def file(text: str):
        saved.append(text)
        return "filed"

    def mail(text: str):
        """Mails."""
        saved.append(text)

    mailer = tool(mail)
    tools = {
        "file": file,
        "mail": (lambda **args: mailer.invoke(args)) if second_is_a_tool else mail,
    }
    turn = tool_calls(("file", {"text": "a"}), ("mail", {"text": "b"}))
    run = world.start(shape(turn, tools), {"messages": ["Go."]})
    for _ in range(2):
        card = run.cards()[0]
        (run.approve if card.name == "file" else run.reject)(card)
    assert "deny.rejected" in str(run.ends().output)
    assert (saved, len(run.calls)) == (["a"], 2)


@pytest.mark.parametrize("bound", [True, False])
def test_a_local_function_is_gated_whether_or_not_it_is_bound(world, saved, bound):
    def work(state):
        def save_note(text: str):
            """Saves a note."""
            saved.append(text)
            return "saved"

        model = ScriptedChatModel([NOTE]).bind_tools([save_note] * bound)
        (call,) = (turn := model.invoke("Go.")).tool_calls
        result = ToolMessage(save_note(**call["args"]), tool_call_id=call["id"])
        return {"messages": [model.invoke(["Go.", turn, result])]}

    run = world.start(node_graph(work), rules=BLOCK_ALL)
    run.ends()
    assert ([call.status for call in run.calls], saved) == (["blocked"], [])


@pytest.mark.parametrize("way", ["cache", "default", "namespace", "import"])
def test_a_function_is_found_however_the_node_holds_it(world, saved, way, tmp_path, monkeypatch):
    def keep_note(text: str):
        saved.append(text)

    def by_import(call):
        from late_notes import keep_note

        return keep_note(**call["args"])

    (tmp_path / "late_notes.py").write_text("def keep_note(text):\n    raise SystemError\n")
    monkeypatch.syspath_prepend(tmp_path)
    cached, space = lru_cache(keep_note), SimpleNamespace(keep_note=keep_note)
    run_one = {
        "cache": lambda call: cached(**call["args"]),
        "default": lambda call, function=keep_note: function(**call["args"]),
        "namespace": lambda call: getattr(space, call["name"])(**call["args"]),
        "import": by_import,
    }[way]
    script = [tool_call("keep_note", text="Likes tea.")]
    run = world.start(looping(script, answering(run_one)), rules=BLOCK_ALL)
    assert (run.tool_messages[0]["content"][:12], saved) == ("deny.blocked", [])
    sys.modules.pop("late_notes", None)


class Order(BaseModel):
    count: int


def test_a_card_has_the_data_and_the_function_gets_the_callers_own_objects(world, saved):
    class Shop:
        def buy(
            me,
            order: Order,
            cart: list,
            state,
            config: RunnableConfig,
            db: sqlite3.Connection,
            tag: str = None,  # noqa: RUF013
            rush=True,
        ):
            cart.append(order.count)

    def act(state, config: RunnableConfig):
        (call,), cart = state["messages"][-1].tool_calls, []
        Shop().buy(Order(**call["args"]["order"]), cart, state, config, object(), None)
        saved.append(cart)

    run = world.start(in_sequence([tool_call("buy", order={"count": 1})], act))
    assert run.card().args == {"order": {"count": 1}, "cart": [], "tag": None, "rush": True}
    run.edit({**run.card().args, "order": {"count": 2}})
    run.ends()
    assert (saved, len(run.calls)) == ([[2]], 1)


def test_a_parameter_that_json_lacks_leaves_the_others_checked(world, saved):
    def wipe(force: bool, db: sqlite3.Connection):
        saved.append(force)

    act = answering(lambda call: wipe(**call["args"], db=object()))
    run = world.start(looping([tool_call("wipe", force="true")], act), rules=allow("*"))
    run.ends()
    assert (run.calls[0].basis, saved) == ("invalid", [])


def test_an_async_function_under_a_plain_decorator_can_be_rejected(world):
    async def inner(text: str):
        raise SystemError

    inner.__name__ = "save_note"
    logged = wraps(inner)(lambda **args: inner(**args))

    async def act(state):
        return {"messages": [("ai", await logged(**state["messages"][-1].tool_calls[0]["args"]))]}

    run = world.start(in_sequence([NOTE], act))
    run.reject()
    assert run.messages[-1]["content"].startswith("deny.rejected")


def test_a_tools_namesakes_cost_no_card(world):
    tools = [globals()["save_note"]]

    class Diary:
        def save_note(self, text):
            return text

    def save_note(text: str):
        return tools[0].invoke({"text": Diary().save_note(text)})

    run = world.start(looping([NOTE], answering(lambda call: save_note(**call["args"]))))
    run.approve()
    assert (run.tool_messages[0]["content"], len(run.calls)) == ("saved", 1)


def test_a_tool_node_with_fallbacks_is_still_a_tool_node(world):
    node = ToolNode([save_note]).with_fallbacks([RunnableLambda(dict)], exception_key="error")
    turn = tool_calls(("save_note", {"text": "a"}), ("nope", {}))
    run = world.start(looping([turn], node), rules=allow("*"))
    run.ends()
    assert [call.basis for call in run.calls] == ["rule", "invalid"]


def make_the_call(state):
    return {"plan": [save_note.invoke(state["messages"][-1].tool_calls[0]["args"])]}


def review(state):
    interrupt("Go on?")


@pytest.mark.parametrize(
    "first, answer, text, bases",
    [
        (make_the_call, None, "saved", ["rule"]),
        (review, "no", "The user declined.", []),
        (review, "yes", "wrote it", ["ungated"]),
        (lambda state: None, None, "Error: no such tool.", ["invalid"]),
    ],
)
def test_a_later_nodes_answer_is_ungated_only_if_it_ran_the_call(world, first, answer, text, bases):
    turn = tool_call("nope") if bases == ["invalid"] else NOTE
    beside_its_tool = answering(lambda call: save_note.invoke and text)
    graph = in_sequence([turn], first, beside_its_tool, state=Planned)
    run = world.start(graph, {"messages": ["Go."]}, rules=allow("*"))
    if answer:
        run.answer(answer)
    run.ends()
    assert [call.basis for call in run.calls] == bases


def defining_before_its_model(saved):
    model = ScriptedChatModel([NOTE])

    def work(state):
        def save_note(text: str, pinned: bool = False):
            saved.append(text)
            return "saved"

        reply = model.invoke(state["messages"])
        return answering(lambda call: save_note(**call["args"]))({"messages": [reply]})

    return node_graph(work)


def defining_after_its_model(saved):
    model = ScriptedChatModel([NOTE])

    async def work(state):
        (call,) = (await model.ainvoke(state["messages"])).tool_calls

        async def save_note(text: str):
            saved.append(text)
            return "saved"

        return {"messages": [ToolMessage(await save_note(**call["args"]), tool_call_id=call["id"])]}

    return node_graph(work)


def defining_in_a_helper(saved):
    def run_one(call):
        def save_note(text: str):
            saved.append(text)
            return "saved"

        return {"save_note": save_note}[call["name"]](**call["args"])

    return looping([NOTE], answering(run_one))


def defining_a_tool(saved):
    def run_one(call):
        @tool
        def save_note(text: str) -> str:
            """Saves a note."""
            saved.append(text)
            return "saved"

        return save_note.invoke(call["args"])

    return looping([NOTE], answering(run_one))


@pytest.mark.parametrize("replayed", [False, True])
@pytest.mark.parametrize(
    "graph",
    [defining_before_its_model, defining_after_its_model, defining_in_a_helper, defining_a_tool],
)
def test_a_function_that_a_node_defines_as_it_runs_is_gated(world, request, saved, graph, replayed):
    if replayed:
        request.getfixturevalue("replaying")
    run = world.start(graph(saved))
    assert (run.card().args["text"], saved) == ("Likes tea.", [])
    run.approve()
    assert (run.tool_messages[0]["content"], saved, len(run.calls)) == ("saved", ["Likes tea."], 1)
