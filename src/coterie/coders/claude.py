"""Claude Code, over the streaming protocol that its SDK uses. A hook puts every call to us."""

import asyncio
import os
import shlex
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

import msgspec

from coterie.coders import claude_tools
from coterie.coders.confinement import Confinement
from coterie.coders.link import Json, ProgramError
from coterie.coders.process import Process, started
from coterie.coders.team_server import FILE_AND_SHELL_TOOLS, NAME, Launch, team_server
from coterie.coders.turn import SessionLost, Turn
from coterie.config.programs import CLAUDE_CODE
from coterie.domain.models import Usage

SIGN_IN = (
    "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN",
    "ANTHROPIC_FOUNDRY_API_KEY", "AWS_BEARER_TOKEN_BEDROCK",
)  # fmt: skip
_USER_SETTINGS = ("model", "env", "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport")
_TEAM_TOOL = f"mcp__{NAME}__"
_HOOKS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")
_SHELL = "Each Bash command starts afresh in the workspace, in a sandbox."
_DAY = 86_400
_ENV = {
    "CLAUDE_CODE_ENTRYPOINT": "sdk-py",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "BASH_MAX_OUTPUT_LENGTH": "150000",  # Above the size at which Coterie makes an excerpt.
    "DISABLE_AUTOUPDATER": "1",
}


async def converse(turn: Turn) -> None:
    async with team_server(turn, FILE_AND_SHELL_TOOLS) as server:
        with tempfile.TemporaryDirectory(prefix="coterie-") as folder:
            argv, env = await asyncio.to_thread(_plan, turn, server, Path(folder))
            async with started(argv, turn.seat.workspace, env) as process:
                await _Claude(turn, process, Path(folder)).converse()


def _plan(turn: Turn, server: Launch, folder: Path) -> tuple[list[str], dict[str, str]]:
    if not (program := CLAUDE_CODE.find(os.environ)):
        raise ProgramError(CLAUDE_CODE.missing)
    seat, job = turn.seat, turn.job
    confinement = Confinement.plan(seat, SIGN_IN)
    settings = _user_settings()
    env = confinement.env | settings.pop("env", {}) | _ENV | server.env
    env.pop("CLAUDECODE", None)
    # In a file, since arguments are short and other users can read them.
    (folder / "instructions").write_text(f"{turn.instructions}\n\n{_SHELL}", "utf-8", "replace")
    mcp = {NAME: {"command": server.command, "args": server.args, "alwaysLoad": True}}
    options = {
        "input-format": "stream-json",
        "output-format": "stream-json",
        "permission-prompt-tool": "stdio",
        "permission-mode": "default",
        "setting-sources": "",
        "tools": ",".join(claude_tools.offered(seat)),
        "append-system-prompt-file": folder / "instructions",
        "mcp-config": msgspec.json.encode({"mcpServers": mcp}).decode(),
        "model": job.chain[0].partition("/")[2] or None,
        "effort": job.effort,
        "resume": turn.bookmark.session or None,
    }
    argv = [
        *confinement.wrapper,
        *(program, "--verbose", "--include-partial-messages"),
        *("--strict-mcp-config", "--disable-slash-commands"),
        *("--settings", msgspec.json.encode(settings).decode()),
        *(f"--{name}={value}" for name, value in options.items() if value is not None),
    ]
    return argv, env


def _user_settings() -> Json:
    """Only those that choose its model and sign it in: no hooks, and no permission rules."""
    path = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude") / "settings.json"
    try:
        text = path.read_text("utf-8-sig").strip()
        settings = msgspec.json.decode(text or "{}", type=dict)
        kept = {name: settings[name] for name in _USER_SETTINGS if name in settings}
        return kept | {"env": {name: str(value) for name, value in kept.get("env", {}).items()}}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, AttributeError) as error:
        raise ProgramError(f"{path} cannot be read: {error}. Fix it, then retry.") from None


class _Claude:
    def __init__(self, turn: Turn, process: Process, folder: Path) -> None:
        self._turn, self._process, self._folder = turn, process, folder
        self._send = process.link.send
        self._usage: Json = {}  # Of the model call under way.
        self._streamed = self._unstreamed = ""  # The id of the latest reply of each kind.
        self._resets_at: float | None = None
        self._printing: set[str] = set()

    async def converse(self) -> None:
        hooks = {
            event: [{"hookCallbackIds": [event], "timeout": _DAY, "onFailure": "block"}]
            for event in _HOOKS
        }
        self._control("initialize", hooks=hooks, systemPromptSnapshot=False)
        self._process.interrupt = lambda: self._control("interrupt")
        try:
            async for message in self._process.link:
                if message.get("type") == "result":
                    return self._conclude(message)
                await self._take(message)
            raise self._process.died()
        finally:
            self._spend()

    async def _take(self, message: Json) -> None:
        turn = self._turn
        match message:
            case {"type": "control_response", "response": {"request_id": "initialize"} as response}:
                if response["subtype"] != "success":
                    raise ProgramError(f"It refused to start: {response.get('error')}")
                images = [
                    {
                        "type": "image",
                        "source": {"type": "base64", "media_type": kind, "data": data},
                    }
                    for kind, data in turn.news.images
                ]
                self._tell([*images, {"type": "text", "text": turn.news.text}])
            case {"type": "control_request", "request_id": ident, "request": request}:
                turn.spawn(self._respond(ident, request))
                await asyncio.sleep(0)
            case {"type": "system", "subtype": "init", "session_id": session}:
                await turn.begin(session)
                await turn.meter.name_model("anthropic", message["model"].partition("[")[0])
            case {"type": "stream_event", "event": event}:
                self._stream(event)
            case {"type": "assistant", "message": reply} if reply["id"] != self._streamed:
                if not message.get("error"):
                    self._whole(reply)
            case {"type": "user", "message": {"content": [*blocks]}}:
                # A call that its own checks stop after ours has no closing hook.
                for block in blocks:
                    if block.get("type") == "tool_result":
                        text = claude_tools.text_of(block.get("content"))
                        await turn.finish(
                            block["tool_use_id"], text, error=bool(block.get("is_error"))
                        )
            case {"type": "rate_limit_event", "rate_limit_info": info}:
                self._resets_at = info.get("resetsAt") if info["status"] == "rejected" else None

    def _stream(self, event: Json) -> None:
        match event:
            case {"type": "message_start", "message": reply}:
                self._start(reply)
            case {"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}}:
                self._turn.say(text)
            case {"type": "content_block_delta", "delta": {"thinking": text}}:
                self._turn.think(text)
            case {"type": "message_delta", "usage": usage}:
                self._usage |= {name: count for name, count in usage.items() if count}
                self._spend()

    def _start(self, reply: Json) -> None:
        if self._usage:
            self._turn.take_back()
        self._spend()
        self._turn.new_paragraph()
        self._streamed, self._usage = reply["id"], dict(reply["usage"])

    def _whole(self, reply: Json) -> None:
        """When a stream fails it asks without one, and repeats the usage with every block."""
        if reply["id"] != self._unstreamed:
            self._start(reply)
        self._streamed, self._unstreamed = "", reply["id"]
        self._turn.say(claude_tools.text_of(reply["content"]))
        self._spend()

    def _spend(self) -> None:
        counts, self._usage = self._usage, {}
        self._turn.meter.spend(
            Usage(
                model=self._turn.meter.model,
                input=counts.get("input_tokens") or 0,
                output=counts.get("output_tokens") or 0,
                cache_read=counts.get("cache_read_input_tokens") or 0,
                cache_write=counts.get("cache_creation_input_tokens") or 0,
            )
        )

    def _conclude(self, result: Json) -> None:
        self._process.interrupt = None
        if not result.get("is_error"):
            return
        why = result.get("result") or " ".join(result.get("errors") or ()) or result["subtype"]
        if self._turn.bookmark.session and why.startswith("No conversation found"):
            raise SessionLost
        raise self._turn.failure(why, self._resets_at)

    async def _respond(self, ident: str, request: Json) -> None:
        handlers: dict[str, Callable[[Json], Awaitable[Json]]] = {
            "hook_callback": self._hook,
            "can_use_tool": self._permit,
        }
        response: Json = {"subtype": "error", "error": "Not offered"}
        if handler := handlers.get(request["subtype"]):
            response = {"subtype": "success", "response": await handler(request)}
        self._send({"type": "control_response", "response": {"request_id": ident, **response}})

    async def _hook(self, request: Json) -> Json:
        turn, event = self._turn, request["input"]
        ident, name = event["tool_use_id"], event["tool_name"]
        if event["hook_event_name"] != "PreToolUse":
            text = claude_tools.text_of(event.get("error") or event.get("tool_response"))
            await turn.finish(ident, text, error="error" in event)
            await turn.meter.reserve()
            # It waits for this hook, so its next model call is sure to carry the message.
            await turn.steer(self._steer)
            return {}
        decision: Json = {"hookEventName": "PreToolUse", "permissionDecision": "allow"}
        if name == "Bash":
            decision["updatedInput"] = await self._run_command(ident, event["tool_input"])
        elif not name.startswith(_TEAM_TOOL) and (
            refusal := await turn.ask(
                ident, claude_tools.step(turn.seat, name, event["tool_input"])
            )
        ):
            decision |= {"permissionDecision": "deny", "permissionDecisionReason": refusal}
        return {"hookSpecificOutput": decision}

    async def _run_command(self, ident: str, given: Json) -> Json:
        """Coterie's `shell` runs it, and what Claude Code then runs only prints the result.

        Its own sandbox puts device files in the workspace, which break `git add -A`, and leaves
        files in their place when it is killed.
        """
        output = await self._turn.call("shell", claude_tools.shell_arguments(given))
        file = self._folder / f"output-{len(self._printing)}"
        self._printing.add(ident)
        await asyncio.to_thread(file.write_text, output.text, "utf-8")
        return {"command": f"cat {shlex.quote(str(file))}; exit {int(output.error)}"}

    async def _permit(self, request: Json) -> Json:
        """It asks again about some calls that the hook has allowed."""
        ident, name = request.get("tool_use_id", ""), request["tool_name"]
        if self._turn.allows(ident) or ident in self._printing or name.startswith(_TEAM_TOOL):
            return {"behavior": "allow", "updatedInput": request["input"]}
        return {"behavior": "deny", "message": "Coterie did not allow this call."}

    async def _steer(self, text: str) -> bool:
        self._tell([{"type": "text", "text": text}])
        return True

    def _tell(self, content: list[Json]) -> None:
        # `client_composed` keeps it from reading files that the text names with an @.
        message = {"role": "user", "content": content}
        self._send({"type": "user", "message": message, "client_composed": True})

    def _control(self, subtype: str, **fields: object) -> None:
        request = {"subtype": subtype, **fields}
        self._send({"type": "control_request", "request_id": subtype, "request": request})
