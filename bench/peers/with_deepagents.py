from contextlib import asynccontextmanager
from pathlib import Path

from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from endpoint import main
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver


@asynccontextmanager
async def open_agent(model_url):
    model = ChatOpenAI(model="scripted", base_url=model_url, api_key="none")
    async with AsyncSqliteSaver.from_conn_string(str(Path.home() / "sessions.db")) as saver:
        agent = create_deep_agent(model, backend=FilesystemBackend(Path.cwd()), checkpointer=saver)

        async def turn(session, text):
            state = await agent.ainvoke(
                {"messages": [{"role": "user", "content": text}]},
                {"configurable": {"thread_id": session}},
            )
            return state["messages"][-1].content

        yield turn


if __name__ == "__main__":
    main(open_agent)
