"""Posts the model's answer through a `TextOutput` function: tried twice, and then streamed."""

import asyncio
import json

from pydantic_ai import Agent, ModelResponse, TextOutput, TextPart
from pydantic_ai.models.function import FunctionModel

done = []


def post(text: str) -> str:
    done.append(text)
    return text


def turn(messages, info):
    return ModelResponse([TextPart("second" if messages[1:] else "first")])


async def stream(messages, info):
    yield "str"
    yield "eamed"


async def main():
    agent = Agent(FunctionModel(turn, stream_function=stream), output_type=TextOutput(post))
    await agent.run("Post it.")
    async with agent.run_stream("Post more.") as result:
        async for _ in result.stream_output(debounce_by=None):
            pass
    print(json.dumps(done))


asyncio.run(main())
