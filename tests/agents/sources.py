"""Source code of small agents."""

PAYER = '''
from langchain.agents import create_agent
from langchain_core.tools import tool
from gate.testing import ScriptedChatModel

@tool
def pay(amount: int) -> str:
    """Pay <b>now</b>."""

@tool
def look(at: str) -> str:
    """Look."""

graph = create_agent(ScriptedChatModel(), [pay, look])
'''
