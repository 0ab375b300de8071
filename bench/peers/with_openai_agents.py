from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path

from agents import (
    Agent,
    OpenAIChatCompletionsModel,
    Runner,
    SQLiteSession,
    function_tool,
    set_tracing_disabled,
)
from endpoint import main
from openai import AsyncOpenAI


@function_tool
async def read_file(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text()


@cache
def open_session(name):
    return SQLiteSession(name, Path.home() / "sessions.db")


@asynccontextmanager
async def open_agent(model_url):
    set_tracing_disabled(True)
    model = OpenAIChatCompletionsModel("scripted", AsyncOpenAI(base_url=model_url, api_key="none"))
    explorer = Agent(name="explore", instructions="Explore.", model=model, tools=[read_file])
    tools = [read_file, explorer.as_tool("explore", "Hand a task to a sub-agent.")]
    lead = Agent(name="lead", instructions="Help.", model=model, tools=tools)

    async def turn(session, text):
        result = await Runner.run(lead, text, session=open_session(session), max_turns=50)
        return result.final_output

    yield turn


if __name__ == "__main__":
    main(open_agent)
