import pytest

from gate.process.loading.functions import WrongReturn
from nace_review.agents.inputs import graph_input
from nace_review.agents.models import Agent

COUNTER = """
import functools
class Counter:
    def __init__(self, start: int = 0, thread_id=None):
        self.seen, self.thread_id = [start], thread_id
    def count(self, n: int) -> tuple[int, str]:
        self.seen.append(n)
        return sum(self.seen), self.thread_id
    __call__ = count
counter = Counter(10, "shared")
bound = counter.count
"""


def write(folder, source, name="run"):
    folder.write({"agent.py": source}, {"a": f"./agent.py:{name}"})


def test_the_signature_is_the_input_schema_and_arguments_arrive_as_their_types(folder):
    write(
        folder,
        "from datetime import date\n"
        "async def run(day: date, /, schema: str, *, _n: int = 2) -> list[int]:\n"
        "    return [day.year, len(schema), _n]",
    )
    schema = folder.describe().input_schema
    assert (list(schema["properties"]), schema["required"]) == (
        ["day", "schema", "_n"],
        ["day", "schema"],
    )
    assert folder.invoke({"day": "2026-01-02", "schema": "abc"}) == [2026, 3, 2]


def test_a_function_without_parameters_is_no_factory_if_it_says_what_it_returns(folder):
    write(folder, "def run() -> str: return 'done'")
    assert folder.invoke({}) == "done"


def test_a_broken_return_annotation_fails_the_run(folder):
    write(folder, "def run(n: int) -> list[int]: return [n, 'two']")
    with pytest.raises(WrongReturn, match=r"result\.1"):
        folder.invoke({"n": 1})


@pytest.mark.parametrize(
    ("name", "total"), [("Counter.count", 1), ("counter.count", 11), ("bound", 11), ("counter", 11)]
)
def test_each_run_has_its_own_instance_and_thread_id(folder, name, total):
    write(folder, COUNTER, name)
    totals, threads = zip(*(folder.invoke({"n": 1}) for _ in range(2)), strict=True)
    assert totals == (total, total)
    assert len({*threads, "shared"}) == 3


@pytest.mark.parametrize(
    ("source", "name", "cause"),
    [
        ("def run(a: int, b) -> int: ...", "run", "Annotate the parameter 'b'"),
        (COUNTER, "Counter", "is a class"),
        (COUNTER.replace("start: int = 0", "start"), "Counter.count", "can't be made"),
        (COUNTER + "import threading; counter.lock = threading.Lock()", "bound", "can't be copied"),
    ],
    ids=range(4),
)
def test_what_cannot_be_wrapped_says_why(folder, source, name, cause):
    write(folder, source, name)
    assert cause in folder.describe().error


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_an_entrypoint_that_takes_a_text_gets_the_text(folder, kind):
    source = f"@entrypoint()\n{kind} graph(topic: str, *, previous=None): return topic.upper()"
    folder.write({"agent.py": "from langgraph.func import entrypoint\n" + source})
    agent = Agent(input_schema=folder.describe().input_schema)
    assert folder.invoke(graph_input(agent, "cats")) == "CATS"
