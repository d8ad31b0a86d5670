"""Each way in, as the tests of test_adapters.py drive it. To add one, add a class to ADAPTERS."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from uuid import uuid4

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from gate import NaceAutoModeMiddleware, NaceClassifier, Policy
from gate.testing import StandInDrex
from tests.client.claude_code import Session
from tests.client.conftest import PROGRAMS, node_path
from tests.ledger.project import cashier
from tests.mcp_gateway import clients
from tests.support.programs import wait_for
from tests.support.stack import COMMAND

PROJECT = Path(cashier.__file__).parent
RULES = [
    {"tool": "*", "action": "allow", "when": "args.amount < 10"},
    {"tool": "*", "action": "block", "when": "args.amount > 10000"},
]


class Adapter:
    """An agent with the tools of cashier.py, whose calls the server's ledger keeps."""

    slug = ""
    policy = {}  # besides the rules
    has_schemas = True
    parses = True  # the gate sees what a tool's own validators make of the arguments

    @classmethod
    def register(cls, stack, cleanup):
        """Gives the agent's token, if it needs one."""
        return stack.agent_token(cls.slug)

    def __init__(self, stack, cleanup):
        self.stack, self.cleanup = stack, cleanup
        self.api = stack.client("rita", "reviewer", "operator")

    def send(self, calls):
        """Has the agent begin to make these calls, one after the other."""
        raise NotImplementedError

    def told(self):
        """What the model read of each call, once the last has ended."""
        raise NotImplementedError

    def calls(self, **query):
        found = self.api.get("/api/v1/calls", params={"agent": self.slug, **query})
        return sorted(found.raise_for_status().json()["items"], key=lambda call: call["id"])

    def card(self):
        (card,) = wait_for(lambda: self.calls(status="pending"), timeout=30)
        return card | {"faults": (card["returned"] or {}).get("faults")}

    def decide(self, **decision):
        return self.api.post(f"/api/v1/calls/{self.card()['id']}/decision", json=decision)


class Hosted(Adapter):
    slug = "hosted"

    @classmethod
    def register(cls, stack, cleanup):
        stack.run("agents", "sync")

    def send(self, calls):
        self.developer = self.stack.client("dana", "developer")
        body = {"agent": self.slug, "input": json.dumps(calls)}
        self.run = self.developer.post("/api/v1/runs", json=body).raise_for_status().json()["id"]

    def told(self):
        output = wait_for(lambda: self.developer.get(f"/api/v1/runs/{self.run}").json()["output"])
        return [each["content"] for each in output["messages"] if "tool_call_id" in each]


class Program(Adapter):
    """One long-lived process under `nace-review run`."""

    def __init__(self, stack, cleanup):
        super().__init__(stack, cleanup)
        env = {"NACE_REVIEW_URL": stack.url, "NACE_REVIEW_TOKEN": stack.tokens[self.slug]}
        command = [*COMMAND, "run", "--agent", self.slug, "--", *self.command()]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = cleanup.enter_context(
            subprocess.Popen(command, env=stack.env | env, start_new_session=True, **pipes)
        )
        cleanup.callback(os.killpg, self.process.pid, signal.SIGKILL)

    def send(self, calls):
        print(json.dumps(calls), file=self.process.stdin, flush=True)

    def told(self):
        return json.loads(self.process.stdout.readline())


class Python(Program):
    slug = "python"

    def command(self):
        return [sys.executable, cashier.__file__]


class OpenAIAgents(Program):
    slug = "openai-agents"
    policy = {"read_only": ["read"]}  # its tools have no such hint

    def command(self):
        return [sys.executable, PROGRAMS / "openai_cashier.py"]


class PydanticAI(Program):
    slug = "pydantic-ai"

    def command(self):
        return [sys.executable, PROGRAMS / "pydantic_cashier.py"]


class Node(Program):
    slug = "node"

    def command(self):
        return [node_path(), PROGRAMS / "cashier.mjs"]


class Http(Adapter):
    """A client that follows `next`, as the manual says."""

    slug = "http"

    def __init__(self, stack, cleanup):
        super().__init__(stack, cleanup)
        self.client = stack.client(token=stack.tokens[self.slug])
        self.thread = cleanup.enter_context(ThreadPoolExecutor(1))

    def post(self, path, **body):
        return self.client.post(path, json=body).raise_for_status().json()

    def send(self, calls):
        run = "/api/v1/outside/runs/" + self.post("/api/v1/outside/runs")["id"]
        self.work = self.thread.submit(lambda: [self.make(run, **call) for call in calls])

    def told(self):
        return self.work.result(60)

    def make(self, run, name, args):
        tool = next(each for each in cashier.TOOLS if each.name == name)
        facts = {"read_only": bool(tool.metadata), "from_server": name == "served"}
        facts["schema"] = cashier.Payment.model_json_schema()
        parsed = dict(cashier.InCents(**args)) if name == "cents" else args
        call = self.post(f"{run}/calls/wait", key=uuid4().hex, name=name, args=parsed, **facts)
        path = f"{run}/calls/{call['id']}"
        while call["next"] in ("wait", "start"):
            if call["next"] == "wait":
                call = self.client.get(f"{path}/wait").json()
            elif name == "cents" and call["edited_args"]:
                call = self.post(f"{path}/return", faults={"args.amount": "It would change."})
            else:
                call = self.post(f"{path}/start")
        if call["next"] == "refuse":
            return f"{call['code']}: {call['message']}"
        try:
            execution, result = "succeeded", tool.func(**call["edited_args"] or call["args"])
        except cashier.ToolException as error:
            execution, result = "failed", str(error)
        self.post(f"{path}/finish", execution=execution, result=result)
        return f"{result} {call['message']}".strip()


class McpStdio(Adapter):
    """The official SDK's client, and a server under `nace-review mcp`."""

    slug = "mcp-stdio"
    policy = {"read_only": ["read"]}  # each of its tools is a server's
    parses = False

    def __init__(self, stack, cleanup):
        super().__init__(stack, cleanup)
        self.thread = cleanup.enter_context(ThreadPoolExecutor(1))
        self.client = cleanup.enter_context(clients.Connected(self.server()))

    def server(self):
        return clients.wrapped(self.stack, self.slug, self.stack.tokens[self.slug])

    def send(self, calls):
        results = (self.client.call_tool(call["name"], call["args"]) for call in calls)
        self.work = self.thread.submit(lambda: list(map(clients.text_of, results)))

    def told(self):
        return self.work.result(60)


class McpHttp(McpStdio):
    slug = "mcp-http"

    @classmethod
    def register(cls, stack, cleanup):
        url = cleanup.enter_context(clients.serving(clients.BANK, stack.env))
        server = {"url": url, "secret": "BANK_KEY", "tools": clients.TOOLS}
        return clients.make_agent(stack, cls.slug, server)

    def server(self):
        return clients.over_http(f"{self.stack.url}/mcp/{self.slug}", self.stack.tokens[self.slug])


class ClaudeCode(Adapter):
    """Does with the hook's answers what that client's reference says that it does."""

    slug = "claude-code"
    policy = {"read_only": ["read"]}
    parses = has_schemas = False

    def __init__(self, stack, cleanup):
        super().__init__(stack, cleanup)
        self.thread = cleanup.enter_context(ThreadPoolExecutor(1))

    def send(self, calls):
        session = Session(self.stack, self.slug, self.stack.tokens[self.slug])
        self.work = self.thread.submit(lambda: [self.make(session, **call) for call in calls])

    def told(self):
        return self.work.result(60)

    def make(self, session, name, args):
        call = {"tool_name": name, "tool_input": args, "tool_use_id": uuid4().hex}
        answer = session.decision(**call)
        if answer["permissionDecision"] == "deny":
            return answer["permissionDecisionReason"]
        try:
            result = cashier.make(name).func(**answer.get("updatedInput", args))
            session.hook("PostToolUse", tool_response=result, **call)
        except cashier.ToolException as error:
            session.hook("PostToolUseFailure", error=(result := str(error)), **call)
        return f"{result} {answer.get('additionalContext', '')}".strip()


class Middleware:
    """No server: its cards are interrupts, and it keeps no record of earlier calls."""

    slug = "middleware"
    parses = has_schemas = True

    def __init__(self, stack, cleanup):
        drex = cleanup.enter_context(StandInDrex())
        drex.judge(0.5)
        classifier = NaceClassifier(base_url=drex.url)
        gate = NaceAutoModeMiddleware(classifier=classifier, policy=Policy(rules=RULES))
        self.agent = cashier.build(middleware=[gate], checkpointer=InMemorySaver())

    def send(self, calls):
        self.config = {"configurable": {"thread_id": uuid4().hex}}
        self.state = self.agent.invoke({"messages": json.dumps(calls)}, self.config)

    def told(self):
        return [each.content for each in self.state["messages"] if each.type == "tool"]

    def card(self):
        return {"faults": None} | self.state["__interrupt__"][0].value

    def decide(self, **decision):
        self.state = self.agent.invoke(Command(resume=decision), self.config)


ADAPTERS = [Hosted, Python, Node, Http, McpStdio, McpHttp, Middleware]
ADAPTERS += [OpenAIAgents, PydanticAI, ClaudeCode]
