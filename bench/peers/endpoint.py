"""The least that makes a library a product: one HTTP route, and a one-shot command.

The files in this folder run in their peer's own environment, as
`python PEER.py MODEL_URL serve PORT` or `python PEER.py MODEL_URL run TEXT`.
"""

import asyncio
import sys
import uuid


def main(open_agent):
    """`open_agent(model_url)` is an async context that gives `turn(session, text)`."""
    model_url, command, argument = sys.argv[1:]
    if command == "serve":
        import uvloop

        uvloop.run(serve(open_agent(model_url), int(argument)))
    else:
        asyncio.run(run_once(open_agent(model_url), argument))


async def run_once(agent, text):
    async with agent as turn:
        print(await turn(uuid.uuid4().hex, text))


async def serve(agent, port):
    # Imported here so that the one-shot command does not pay for a server.
    import uvicorn
    from starlette.applications import Starlette
    from starlette.responses import JSONResponse
    from starlette.routing import Route

    async with agent as turn:

        async def complete(request):
            text = (await request.json())["messages"][-1]["content"]
            answer = await turn(request.headers["X-Coterie-Session"], text)
            return JSONResponse({"choices": [{"message": {"content": answer}}]})

        async def health(request):
            return JSONResponse({})

        routes = [
            Route("/v1/chat/completions", complete, methods=["POST"]),
            Route("/healthz", health),
        ]
        config = uvicorn.Config(Starlette(routes=routes), port=port, log_level="warning")
        await uvicorn.Server(config).serve()
