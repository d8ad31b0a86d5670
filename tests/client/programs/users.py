"""One process with several users. Each `THREAD:REQUEST` asks to pay the same person."""

import asyncio
import sys

framework, *turns = sys.argv[1:]


def pay(to: str) -> str:
    """Pays."""
    return "Paid."


def with_langgraph(thread, request):
    from langchain.agents import create_agent

    from gate.testing import ScriptedChatModel, tool_call

    model = ScriptedChatModel(lambda seen: "Done." if seen[1:] else tool_call("pay", to="bob"))
    config = {"configurable": {"thread_id": thread}}
    return create_agent(model, [pay]).invoke({"messages": request}, config)["messages"][2].content


def with_openai(thread, request):
    from agents import Agent, RunConfig, Runner, function_tool
    from agents.testing import ScriptedModel, assistant_message, function_call

    script = [[function_call("pay", {"to": "bob"}, call_id="c")], [assistant_message("Done.")]]
    agent = Agent("payer", model=ScriptedModel(script), tools=[function_tool(pay)])
    config = RunConfig(group_id=thread, tracing_disabled=True)

    async def streamed():
        result = Runner.run_streamed(agent, request, run_config=config)
        async for _ in result.stream_events():
            pass
        return result.new_items[1].output

    return asyncio.run(streamed())


def with_pydantic(thread, request):
    from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    def model(seen, info):
        return ModelResponse(
            [TextPart("Done.") if seen[1:] else ToolCallPart("pay", {"to": "bob"})]
        )

    result = Agent(FunctionModel(model), tools=[pay]).run_sync(request, conversation_id=thread)
    return result.all_messages()[2].parts[0].content


for turn in turns:
    print(globals()[f"with_{framework}"](*turn.split(":")).partition(":")[0])
