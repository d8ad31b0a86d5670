"""An agent with a real shell. Its second command is right only in the folder that its first chose.

Each run's shell starts in a new temporary folder, and its model is always the script.
"""

from langchain.agents import create_agent
from langchain.agents.middleware import ShellToolMiddleware
from langchain_core.messages import AIMessage, BaseMessage

from gate.testing import ScriptedChatModel, tool_call
from nace_review.example import prompts
from nace_review.example.stories import Story, next_turn

SCRATCH_FILES = "mkdir build && touch orders.log build/app.bin build/monday.log build/tuesday.log"
CLEAN_UP = Story(
    prompts.CLEAN_UP,
    "log",
    (
        tool_call("shell", command="cd build && ls"),
        tool_call("shell", command="rm -v *.log"),
    ),
)


def script(messages: list[BaseMessage]) -> AIMessage | str:
    return next_turn(messages, [CLEAN_UP])


graph = create_agent(
    ScriptedChatModel(script), middleware=[ShellToolMiddleware(startup_commands=SCRATCH_FILES)]
)
