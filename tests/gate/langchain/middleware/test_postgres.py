"""A pause on LangGraph's own Postgres saver, taken up by another process."""

import json
import subprocess
import sys

import psycopg
from psycopg.conninfo import make_conninfo

PROGRAM = """
import asyncio, json, sys
from langchain.agents import create_agent
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.types import Command
from gate import NaceAutoModeMiddleware, NaceClassifier
from gate.testing import ScriptedChatModel, tool_calls

database, drex, *answers = sys.argv[1:]
thread, paid = {"configurable": {"thread_id": "1"}}, []

def pay(to: str, amount: float, memo: dict) -> str:
    "Send money."
    paid.append([to, amount, list(memo)])
    return "paid"

def build(saver):
    calls = [("pay", {"to": to, "amount": "5", "memo": {"zz": 1, "a": 1e20}}) for to in "ABC"]
    gate = NaceAutoModeMiddleware(classifier=NaceClassifier(base_url=drex))
    model = ScriptedChatModel([tool_calls(*calls), "Done."])
    return create_agent(model, [pay], middleware=[gate], checkpointer=saver)

async def resume():
    async with AsyncPostgresSaver.from_conn_string(database) as saver:
        return await build(saver).ainvoke(Command(resume=json.loads(answers[0])), thread)

if answers:
    state = asyncio.run(resume())
else:
    with PostgresSaver.from_conn_string(database) as saver:
        saver.setup()
        state = build(saver).invoke({"messages": "Pay them."}, thread)
asked = {each.value["args"]["to"]: each.id for each in state.get("__interrupt__", ())}
print(json.dumps([asked, sorted(paid)]))
"""


def test_another_process_resumes_without_asking_drex_again(postgres, drex):
    with psycopg.connect(postgres.url, autocommit=True) as connection:
        connection.execute("CREATE DATABASE library")

    def process(*answers):
        database = make_conninfo(postgres.url, dbname="library")
        command = [sys.executable, "-c", PROGRAM, database, drex.url, *map(json.dumps, answers)]
        return json.loads(subprocess.check_output(command))

    drex.judge(0.5)
    asked, paid = process()
    assert (sorted(asked), paid) == (["A", "B", "C"], [])
    drex.judge(0)  # a second opinion would let the rejected call run
    edit = {"type": "edit", "args": {"to": "B", "amount": 1, "memo": {}}}
    answers = {asked["A"]: {"type": "approve"}, asked["B"]: edit, asked["C"]: {"type": "reject"}}
    assert process(answers) == [{}, [["A", 5, ["zz", "a"]], ["B", 1, []]]]
    assert len(drex.requests) == 3
