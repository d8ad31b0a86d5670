"""A runner inside the test process, on real Postgres, for graphs that tests build themselves."""

import socket
import threading
from contextlib import suppress
from functools import partial
from itertools import count

from django.contrib.auth.models import Group, User
from django.utils import timezone
from langchain.agents import create_agent
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from gate import Policy
from gate.langchain import hook
from gate.langchain.gate import Gate
from gate.langchain.hook.sync_middleware import bridge_sync_middleware
from gate.process.loading import Loaded, load
from gate.process.main import AgentHost
from gate.testing import ScriptedChatModel
from nace_review import db
from nace_review.accounts.actor import SYSTEM, Actor
from nace_review.accounts.roles import Role
from nace_review.agents.launching import launch_of
from nace_review.agents.models import Agent
from nace_review.ledger import decisions
from nace_review.ledger.models import Call, Decision
from nace_review.policies.actions import set_policy
from nace_review.runs import actions, leases
from nace_review.runs.models import Run
from nace_review.sandbox.process import Launch
from nace_review.worker import supervisor
from nace_review.worker.runner import Runner
from tests.support.programs import wait_for

RITA = Actor(901, "rita", frozenset({Role.REVIEWER}))
OMAR = Actor(902, "omar", frozenset({Role.REVIEWER}))
DEV = Actor(903, "dev", frozenset({Role.DEVELOPER}))
_numbers = count()


def give_accounts(*people):
    """An approval that waits for another counts only while its giver has an account."""
    for each in people:
        account = {"username": each.name, "is_active": True}
        user, _ = User.objects.update_or_create(account, id=each.id)
        names = {*each.roles, *each.group_names}
        user.groups.set(Group.objects.get_or_create(name=name)[0] for name in names)


def agent_graph(script, tools, **options):
    return create_agent(ScriptedChatModel(script), tools, **options)


def tool_node_graph(script, tools, **options):
    model = ScriptedChatModel(script)
    builder = StateGraph(MessagesState)
    builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("tools", ToolNode(tools))
    builder.add_edge(START, "model").add_edge("tools", "model")
    return builder.add_conditional_edges("model", tools_condition).compile(**options)


def node_graph(node, **options):
    return (
        StateGraph(MessagesState)
        .add_node("work", node, **options)
        .add_edge(START, "work")
        .compile()
    )


def allow(*tools):
    return [{"tool": tool, "action": "allow"} for tool in tools]


class InThread:
    """Stands for an agent's process."""

    def __init__(self, worker, load):
        self._worker = worker.dup()
        thread = threading.Thread(target=AgentHost(self._worker, load).serve, daemon=True)
        thread.process = self
        thread.start()

    def kill(self):
        with suppress(OSError):
            self._worker.shutdown(socket.SHUT_RDWR)

    def ending(self):
        return "was killed by a test"

    def memory(self):
        return 0


class World:
    def __init__(self):
        self.graphs = {}
        self.runner = Runner()

    def host_in_threads(self, patch):
        """Agents get a thread in place of a process, so that tests can look into their graphs."""
        patch.setattr(supervisor, "launch_of", self.launch_of)
        patch.setattr(
            supervisor, "spawn", lambda launch, worker, entry: InThread(worker, self.load)
        )
        hook.install()
        hook.set_default(Gate.refusing())
        bridge_sync_middleware()

    def launch_of(self, agent):
        if agent.id in self.graphs:
            return Launch(None, agent.slug), {"agent": agent.id}
        return launch_of(agent)

    def load(self, source, self_test):
        if "agent" not in source:
            return load(source)
        return Loaded("test", partial(self.open_graph, source["agent"]))

    async def open_graph(self, agent_id, request, stack):
        return self.graphs[agent_id]

    def agent(self, graph, limits=None, **policy):
        slug = f"agent-{next(_numbers)}"
        agent = Agent.objects.create(slug=slug, name=slug, version="test", **(limits or {}))
        set_policy(agent, Policy(**policy), acting_user=SYSTEM)
        self.graphs[agent.id] = graph
        return agent

    def start(self, graph, sent="Please pay.", **options):
        return self.send(self.agent(graph, **options), sent)

    def send(self, agent, sent, thread_id=None):
        return Running(self, actions.start_run(agent, sent, thread_id=thread_id, acting_user=DEV))


class Running:
    def __init__(self, world, run):
        self.world, self.id, self.agent, self.thread_id = world, run.id, run.agent, run.thread_id

    @property
    def row(self):
        return Run.objects.get(id=self.id)

    @property
    def calls(self):
        return list(Call.objects.filter(run_id=self.id).order_by("id"))

    @property
    def messages(self):
        return self.ends().output["messages"]

    @property
    def tool_messages(self):
        return [message for message in self.messages if message["type"] == "tool"]

    def rests(self):
        """Waits until it has ended, or waits for a person."""
        wait_for(
            lambda: self.row.status not in ("queued", "running"), timeout=30, what="the run to rest"
        )
        return self.row

    def ends(self, status="succeeded"):
        row = self.rests()
        assert row.status == status, (row.status, row.error, row.traceback, self.lines())
        return row

    def lines(self):
        return [(call.name, call.args, call.status, call.execution) for call in self.calls]

    def cards(self):
        self.ends("waiting")
        return [call for call in self.calls if call.status == "pending"]

    def card(self):
        (card,) = self.cards()
        return card

    def interrupt(self):
        return self.ends("waiting").interrupts.get(status="pending", carded=False)

    def answer(self, value):
        decisions.answer(self.interrupt().id, value, acting_user=RITA)

    def approve(self, card=None, by=RITA):
        return decisions.decide((card or self.card()).id, Decision(type="approve"), acting_user=by)

    def reject(self, card=None, message=""):
        return decisions.decide(
            (card or self.card()).id, Decision(type="reject", message=message), acting_user=RITA
        )

    def edit(self, args, card=None):
        decision = Decision(type="edit", args=args)
        return decisions.decide((card or self.card()).id, decision, acting_user=RITA)

    def cancel(self):
        return actions.cancel_run(self.id, acting_user=DEV)

    def set_policy(self, **policy):
        set_policy(self.agent, Policy(**policy), acting_user=SYSTEM)

    def lose_lease(self):
        """Its worker goes silent, as if frozen, and another takes the run up."""
        runner = self.world.runner
        runner.attempts -= {
            attempt for attempt in list(runner.attempts) if attempt.run.id == self.id
        }
        attempts = self.row.attempts

        def taken_up():
            Run.objects.filter(id=self.id, attempts=attempts).exclude(lease_until=None).update(
                lease_until=timezone.now()
            )
            leases.recover()
            runner.submit(self.id)
            return self.row.attempts > attempts or (
                self.row.lease_until is None and self.row.status != "queued"
            )

        wait_for(taken_up, timeout=30, what="the run to be taken up again")

    def until(self, happened):
        wait_for(happened, timeout=30, what=f"run {self.id}")

    def checkpoints(self):
        sql = """SELECT (SELECT count(*) FROM checkpoints WHERE thread_id = %(id)s) AS saved,
            (SELECT count(*) FROM checkpoint_writes WHERE thread_id = %(id)s) AS writes"""
        return db.query(sql, {"id": self.thread_id})
